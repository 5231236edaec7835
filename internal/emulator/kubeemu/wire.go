package kubeemu

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/nodepoold/nodepoold/internal/emulator/sim"
)

// maxBody is the API server's own limit.
const maxBody = 3 << 20

// scheme has the groups that are served. client-go's would link all of Kubernetes'.
var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(errors.Join(corev1.AddToScheme(s), policyv1.AddToScheme(s), appsv1.AddToScheme(s)))
	return s
}()

var mediaTypes = serializer.NewCodecFactory(scheme).SupportedMediaTypes()

// bufferBody reads the body now, as a late write is handled after its request has ended.
func (r request) bufferBody() error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// decode reads the body, in JSON or protobuf, and refuses an unknown field.
func (r request) decode(into runtime.Object) error {
	mediaType, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	info, ok := runtime.SerializerInfoForMediaType(mediaTypes, mediaType)
	if !ok {
		return unsupportedMedia(mediaType)
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return err
	}
	got, _, err := info.StrictSerializer.Decode(body, nil, into)
	if err == nil && got != into {
		err = errors.New("the body is of another kind")
	}
	return err
}

// patch lays the body over an object. The fields that can be changed here hold no
// lists, so the two kinds of merge patch differ only in a budget's selector, which
// a strategic one replaces whole.
func patch[T any](r request, object *T) (*T, error) {
	kind := types.PatchType(r.Header.Get("Content-Type"))
	if kind != types.MergePatchType && kind != types.StrategicMergePatchType {
		return nil, unsupportedMedia(string(kind))
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	if budget, ok := any(object).(*policyv1.PodDisruptionBudget); ok && kind == types.StrategicMergePatchType {
		if sent := new(policyv1.PodDisruptionBudget); json.Unmarshal(body, sent) == nil && sent.Spec.Selector != nil {
			budget.Spec.Selector = nil
		}
	}
	before, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	after, err := jsonpatch.MergePatch(before, body)
	if err != nil {
		return nil, err
	}
	patched := new(T)
	return patched, json.Unmarshal(after, patched)
}

// selector returns the test that a list's parameters ask for. Besides its name and
// namespace, an object can be selected by the given fields.
func (r request) selector(known ...string) (func(metav1.Object, fields.Set) bool, error) {
	byLabel, labelErr := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return nil, err
	}
	for _, term := range byField.Requirements() {
		if term.Field != "metadata.name" && term.Field != "metadata.namespace" && !slices.Contains(known, term.Field) {
			return nil, errors.New("field label not supported: " + term.Field)
		}
	}
	return func(object metav1.Object, values fields.Set) bool {
		values["metadata.name"], values["metadata.namespace"] = object.GetName(), object.GetNamespace()
		return (r.namespace == "" || r.namespace == object.GetNamespace()) && byLabel.Matches(labels.Set(object.GetLabels())) && byField.Matches(values)
	}, nil
}

// respond answers in the first form that the client accepts.
func respond(w http.ResponseWriter, r *http.Request, code int, object runtime.Object) {
	mediaType, accept := runtime.ContentTypeJSON, r.Header.Get("Accept")
	if strings.HasPrefix(accept, runtime.ContentTypeProtobuf) {
		mediaType = runtime.ContentTypeProtobuf
	}
	if kinds, _, err := scheme.ObjectKinds(object); err == nil {
		object.GetObjectKind().SetGroupVersionKind(kinds[0])
	}
	if strings.HasPrefix(accept, runtime.ContentTypeJSON+";as=Table") {
		object = asTable(object)
	}
	info, _ := runtime.SerializerInfoForMediaType(mediaTypes, mediaType)
	w.Header().Set("Content-Type", mediaType)
	w.WriteHeader(code)
	_ = info.Serializer.Encode(object, w) // fails only if the caller has gone
}

// fail answers with a Status. An error that is not one is the caller's fault.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	e, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		e = apierrors.NewBadRequest(err.Error())
	}
	respond(w, r, int(e.ErrStatus.Code), &e.ErrStatus)
}

// statusOf words an error of sim.VMs as the API server does.
func statusOf(err error, resource schema.GroupResource, name string) error {
	switch {
	case errors.Is(err, sim.ErrNotFound):
		return apierrors.NewNotFound(resource, name)
	case errors.Is(err, sim.ErrExists):
		return apierrors.NewAlreadyExists(resource, name)
	case errors.Is(err, sim.ErrConflict):
		return apierrors.NewConflict(resource, name, err)
	}
	return err
}

func success() *metav1.Status { return &metav1.Status{Status: metav1.StatusSuccess} }

func unsupportedMedia(mediaType string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnsupportedMediaType, Reason: metav1.StatusReasonUnsupportedMediaType,
		Message: "the emulator does not take " + mediaType + " here",
	}}
}

func injected(kind sim.Kind) error {
	cause := errors.New("a fault was injected")
	switch kind {
	case sim.Throttle:
		return apierrors.NewTooManyRequests("Too many requests, please try again later.", 1)
	case sim.Denied:
		return apierrors.NewForbidden(schema.GroupResource{}, "", cause)
	case sim.Busy:
		return apierrors.NewConflict(corev1.Resource("nodes"), "", cause)
	default:
		return apierrors.NewInternalError(cause)
	}
}
