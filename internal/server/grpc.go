package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"time"

	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/nodepoold/nodepoold/internal/access"
	"github.com/nodepoold/nodepoold/internal/plan"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	requestIDHeader = "x-request-id"
	// peerHeader is how the gateway passes on the address of its own caller.
	peerHeader = "nodepoold-peer"
	waitMethod = "/google.longrunning.Operations/WaitOperation"
)

var plainRequestID = regexp.MustCompile(`^[-\w.:]{1,128}$`)

// ours reports whether a method is the API's, not health or reflection.
func ours(method string) bool { return !strings.HasPrefix(method, "/grpc.") }

func (s *Server) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	if !ours(info.FullMethod) {
		return handler(ctx, req)
	}
	err = s.call(ctx, info.FullMethod, func(ctx context.Context) (err error) {
		if err := checkRequest(req.(proto.Message)); err != nil {
			return err
		}
		if info.FullMethod == waitMethod {
			var release func()
			ctx, release = s.untilShutdown(ctx)
			defer release()
		}
		reply, err = handler(ctx, req)
		return err
	})
	return reply, err
}

func (s *Server) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if !ours(info.FullMethod) {
		return handler(srv, stream)
	}
	return s.call(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		ctx, release := s.untilShutdown(ctx)
		defer release()
		return handler(srv, &checkedStream{stream, ctx})
	})
}

type checkedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (c *checkedStream) Context() context.Context { return c.ctx }

func (c *checkedStream) RecvMsg(m any) error {
	if err := c.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return checkRequest(m.(proto.Message))
}

// untilShutdown is for calls that would otherwise hold up a graceful stop.
func (s *Server) untilShutdown(ctx context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(s.stopping, func() { cancel(problem.New(problem.ShuttingDown, "the server is shutting down; call again")) })
	return ctx, func() { stop(); cancel(nil) }
}

// call is what surrounds every call, over gRPC or REST: a request ID, the
// caller, recovery from a panic, the error's wire form and one line of log.
func (s *Server) call(ctx context.Context, method string, handle func(context.Context) error) (err error) {
	start, id, caller := time.Now(), requestID(ctx), access.Caller{Name: peerAddress(ctx)}
	_ = grpc.SetHeader(ctx, metadata.Pairs(requestIDHeader, id)) // fails only if the caller has gone
	defer func() {
		if p := recover(); p != nil {
			s.log.Error("call panicked", zap.String("requestId", id), zap.Any("panic", p), zap.Stack("stack"))
			err = fmt.Errorf("panic: %v", p)
		}
		cause, level := err, zap.InfoLevel
		if err != nil {
			err = problem.From(err).With("requestId", id)
		}
		code := status.Code(err)
		if code == codes.Internal {
			level = zap.ErrorLevel
		}
		if entry := s.log.Check(level, "call"); entry != nil {
			fields := []zap.Field{zap.String("requestId", id), zap.String("method", method), zap.String("caller", caller.Name), zap.Stringer("code", code), zap.Duration("took", time.Since(start))}
			if err != nil {
				fields = append(fields, zap.String("reason", string(problem.From(err).Reason)), zap.Error(cause))
			}
			entry.Write(fields...)
		}
	}()
	return handle(access.WithCaller(ctx, caller))
}

func requestID(ctx context.Context) string {
	if sent := metadata.ValueFromIncomingContext(ctx, requestIDHeader); len(sent) > 0 && plainRequestID.MatchString(sent[0]) {
		return sent[0]
	}
	return rand.Text()
}

func peerAddress(ctx context.Context) string {
	p, ok := peer.FromContext(ctx)
	if !ok {
		return ""
	}
	if passed := metadata.ValueFromIncomingContext(ctx, peerHeader); p.Addr.Network() == gatewayNetwork && len(passed) > 0 {
		return passed[0]
	}
	return p.Addr.String()
}

func checkRequest(req proto.Message) error {
	if err := checkKnown(req.ProtoReflect(), ""); err != nil {
		return err
	}
	return plan.CheckRules(req)
}

// checkKnown refuses a field from a newer version of the API, which would
// otherwise be dropped without a word.
func checkKnown(m protoreflect.Message, path string) (err error) {
	if unknown := m.GetUnknown(); len(unknown) > 0 {
		number, _, _ := protowire.ConsumeTag(unknown)
		return problem.Field(problem.InvalidSpec, fmt.Sprintf("%s%d", path, number), "this server's %s has no field of that number and type; the client may be newer", m.Descriptor().Name())
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil || field.IsMap() || field.JSONName() == "status":
		case field.IsList():
			for i := 0; i < value.List().Len() && err == nil; i++ {
				err = checkKnown(value.List().Get(i).Message(), path+field.JSONName()+".")
			}
		default:
			err = checkKnown(value.Message(), path+field.JSONName()+".")
		}
		return err == nil
	})
	return err
}
