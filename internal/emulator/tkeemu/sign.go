package tkeemu

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	algorithm = "TC3-HMAC-SHA256"
	maxSkew   = 5 * time.Minute
)

// authenticate verifies the signature and returns the service in its scope.
func authenticate(r *http.Request, body []byte) (string, *refusal) {
	list, ok := strings.CutPrefix(r.Header.Get("Authorization"), algorithm+" ")
	parts := map[string]string{}
	for part := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(part), "=")
		parts[name] = value
	}
	credential, signed := strings.Split(parts["Credential"], "/"), strings.Split(parts["SignedHeaders"], ";")
	if !ok || len(credential) != 4 || !slices.Contains(signed, "content-type") || !slices.Contains(signed, "host") {
		return "", refuse("AuthFailure.InvalidAuthorization", "The Authorization header does not follow the standard.")
	}
	id, service := credential[0], credential[2]
	if id != SecretID && id != TemporarySecretID {
		return "", refuse("AuthFailure.SecretIdNotFound", "The SecretId is not found, please ensure that your SecretId is correct.")
	}
	if r.Header.Get("X-TC-Token") != choose(id == TemporarySecretID, SessionToken, "") {
		return "", refuse("AuthFailure.TokenFailure", "Token verification failed.")
	}
	seconds, err := strconv.ParseInt(r.Header.Get("X-TC-Timestamp"), 10, 64)
	if err != nil {
		return "", refuse("MissingParameter", "The request is missing the required parameter `Timestamp`.")
	}
	at := time.Unix(seconds, 0).UTC()
	if time.Since(at).Abs() > maxSkew {
		return "", refuse("AuthFailure.SignatureExpire", "The signature has expired: the timestamp is more than five minutes from the server's time.")
	}
	scope := []string{at.Format(time.DateOnly), service, "tc3_request"}
	want := signature(canonicalRequest(r, signed, body), seconds, scope)
	if !slices.Equal(credential[1:], scope) || !hmac.Equal([]byte(parts["Signature"]), []byte(want)) {
		return "", refuse("AuthFailure.SignatureFailure", "The provided credentials could not be validated. Please check your signature is correct.")
	}
	return service, nil
}

func canonicalRequest(r *http.Request, signed []string, body []byte) string {
	headers := each(signed, func(name string) string {
		return name + ":" + strings.ToLower(choose(name == "host", r.Host, r.Header.Get(name))) + "\n"
	})
	return fmt.Sprintf("POST\n/\n\n%s\n%s\n%x", strings.Join(headers, ""), strings.Join(signed, ";"), sha256.Sum256(body))
}

func signature(canonical string, timestamp int64, scope []string) string {
	text := fmt.Sprintf("%s\n%d\n%s\n%x", algorithm, timestamp, strings.Join(scope, "/"), sha256.Sum256([]byte(canonical)))
	key := []byte("TC3" + SecretKey)
	for _, step := range append(slices.Clone(scope), text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}
