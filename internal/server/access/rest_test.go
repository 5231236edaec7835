package access_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// restConn makes a gRPC client's calls over REST, so one test serves both.
type restConn struct {
	client *http.Client
	base   string
	header http.Header
}

var operationRules = map[protoreflect.Name]*annotations.HttpRule{
	"ListOperations": {Pattern: &annotations.HttpRule_Get{Get: "/v1/operations"}},
	"WaitOperation":  {Pattern: &annotations.HttpRule_Post{Post: "/v1/{name=}:wait"}, Body: "*"},
}

var pathField = regexp.MustCompile(`\{([\w.]+)=[^}]*\}`)

func (c restConn) send(ctx context.Context, fullMethod string, req proto.Message) (*http.Response, error) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(fullMethod[1:], "/", ".")))
	if err != nil {
		return nil, err
	}
	rule := operationRules[found.Name()]
	if rule == nil {
		rule = proto.GetExtension(found.Options(), annotations.E_Http).(*annotations.HttpRule)
	}
	pattern := rule.ProtoReflect().WhichOneof(rule.ProtoReflect().Descriptor().Oneofs().Get(0))
	whole, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(req)
	if err != nil {
		return nil, err
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal(whole, &values); err != nil {
		return nil, err
	}
	path := pathField.ReplaceAllStringFunc(rule.ProtoReflect().Get(pattern).String(), func(variable string) string {
		name, value := pathField.FindStringSubmatch(variable)[1], protoreflect.ValueOfMessage(req.ProtoReflect())
		for part := range strings.SplitSeq(name, ".") {
			value = value.Message().Get(value.Message().Descriptor().Fields().ByName(protoreflect.Name(part)))
		}
		delete(values, name)
		return value.String()
	})
	body, query := whole, url.Values{}
	if rule.GetBody() != "*" {
		body = values[rule.GetBody()]
		delete(values, rule.GetBody())
		for key, raw := range values {
			text := string(raw)
			_ = json.Unmarshal(raw, &text) // a number or a boolean stays as it is
			query.Set(key, text)
		}
	}
	r, err := http.NewRequestWithContext(ctx, strings.ToUpper(string(pattern.Name())), c.base+path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header = c.header.Clone()
	return c.client.Do(r)
}

func (c restConn) Invoke(ctx context.Context, method string, req, reply any, _ ...grpc.CallOption) error {
	response, err := c.send(ctx, method, req.(proto.Message))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return errorOf(data)
	}
	return protojson.Unmarshal(data, reply.(proto.Message))
}

func errorOf(data []byte) error {
	s := &statuspb.Status{}
	if err := protojson.Unmarshal(data, s); err != nil || s.GetCode() == 0 {
		return fmt.Errorf("not an error's body: %s", data)
	}
	return status.ErrorProto(s)
}

func (c restConn) NewStream(ctx context.Context, _ *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return &restStream{conn: c, ctx: ctx, method: method}, nil
}

type restStream struct {
	grpc.ClientStream
	conn   restConn
	ctx    context.Context
	method string
	lines  *json.Decoder
}

func (s *restStream) SendMsg(m any) error {
	response, err := s.conn.send(s.ctx, s.method, m.(proto.Message)) //nolint:bodyclose // the context closes it
	if err == nil {
		s.lines = json.NewDecoder(response.Body)
	}
	return err
}

func (*restStream) CloseSend() error { return nil }

func (s *restStream) RecvMsg(m any) error {
	var line struct{ Result, Error json.RawMessage }
	if err := s.lines.Decode(&line); err != nil {
		return err
	}
	if line.Result == nil {
		return errorOf(line.Error)
	}
	return protojson.Unmarshal(line.Result, m.(proto.Message))
}
