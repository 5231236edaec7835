package webhooks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/nodepoold/nodepoold/gen/nodepool/v1"
	"github.com/nodepoold/nodepoold/internal/problem"
)

const (
	sendTimeout = 15 * time.Second
	// maxReply is how much of a reply is read, so that its connection can be used again.
	maxReply = 64 << 10
	// maxSlackText leaves room for escapes within the 3,000 characters of a block.
	maxSlackText = 560
)

// stamp tells one event from all others. It is the same at each try.
type stamp struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
}

func newStamp() stamp { return stamp{uuid.NewString(), time.Now().UTC()} }

// format is one way to write an event.
type format struct {
	contentType string
	needsSecret bool
	encode      func(stamp, *pb.Event) ([]byte, error)
}

var formats = map[string]format{
	"cloudevents": {"application/cloudevents+json", true, cloudEvent},
	"slack":       {"application/json", false, slackMessage},
}

// cloudEvent writes CloudEvents 1.0, in its structured JSON form.
func cloudEvent(s stamp, event *pb.Event) ([]byte, error) {
	data, err := protojson.Marshal(event)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		stamp
		Version     string          `json:"specversion"`
		Source      string          `json:"source"`
		Type        string          `json:"type"`
		Subject     string          `json:"subject"`
		ContentType string          `json:"datacontenttype"`
		Data        json.RawMessage `json:"data"`
	}{s, "1.0", "nodepoold", event.GetType(), event.GetSubject(), "application/json", data})
}

// slackEscapes are the three characters from which Slack makes mentions and links.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackMessage writes plain text, since a message may quote a user or a cloud.
func slackMessage(_ stamp, event *pb.Event) ([]byte, error) {
	type text struct {
		Type  string `json:"type"`
		Text  string `json:"text"`
		Emoji bool   `json:"emoji"`
	}
	type block struct {
		Type string `json:"type"`
		Text text   `json:"text"`
	}
	line := event.GetType() + ": " + event.GetSubject()
	if event.GetOwner() != "" {
		line += " (" + event.GetOwner() + ")"
	}
	line = slackEscapes.Replace(problem.Clip(line+"\n"+event.GetMessage(), maxSlackText))
	return json.Marshal(struct {
		Text   string  `json:"text"`
		Markup bool    `json:"mrkdwn"`
		Unfurl bool    `json:"unfurl_links"`
		Blocks []block `json:"blocks"`
	}{Text: line, Blocks: []block{{"section", text{Type: "plain_text", Text: line}}}})
}

// Test sends an event of the type test, whatever the webhook's events and filter.
func (h *Hook) Test(ctx context.Context) error {
	return h.send(ctx, nil, newStamp(), &pb.Event{Type: testEvent, Subject: "webhooks/" + h.Name, Message: "nodepoold check sent this to try the webhook"})
}

// send makes one try. A nil transport is the default one.
func (h *Hook) send(ctx context.Context, transport http.RoundTripper, s stamp, event *pb.Event) error {
	req, err := h.request(ctx, s, event)
	if err != nil {
		return err
	}
	client := &http.Client{Transport: transport, Timeout: sendTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	reply, err := client.Do(req)
	// That error quotes the URL.
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()                        // only the status matters
	_, _ = io.Copy(io.Discard, io.LimitReader(reply.Body, maxReply)) // the same
	switch status := reply.StatusCode; {
	case status >= http.StatusBadRequest:
		return fmt.Errorf("the receiver answered %d %s", status, http.StatusText(status))
	case status >= http.StatusMultipleChoices:
		return fmt.Errorf("the receiver answered %d, and no redirect is followed", status)
	}
	return nil
}

func (h *Hook) request(ctx context.Context, s stamp, event *pb.Event) (*http.Request, error) {
	target, urlErr := h.url()
	signer, secretErr := h.signer()
	body, encodeErr := h.format.encode(s, event)
	if err := errors.Join(urlErr, secretErr, encodeErr); err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("its URL cannot be requested")
	}
	now := time.Now()
	req.Header.Set("Content-Type", h.format.contentType)
	req.Header.Set("User-Agent", "nodepoold")
	req.Header.Set(standardwebhooks.HeaderWebhookID, s.ID)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if signer == nil {
		return req, nil
	}
	signature, err := signer.Sign(s.ID, now, body)
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	return req, err
}
