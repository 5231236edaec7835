package okeemu

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"
)

// maxClockSkew is how far a request's date may be from the real time.
const maxClockSkew = 5 * time.Minute

// authentic reports whether the user signed the request and its body.
func authentic(r *http.Request, body []byte) bool {
	params := signatureParams(r.Header.Get("Authorization"))
	if params["version"] != "1" || params["algorithm"] != "rsa-sha256" || params["keyId"] != TenancyID+"/"+UserID+"/"+Fingerprint {
		return false
	}
	date, err := http.ParseTime(r.Header.Get("Date"))
	if err != nil || time.Since(date).Abs() > maxClockSkew {
		return false
	}
	required := []string{"date", "(request-target)", "host"}
	if r.Method == http.MethodPost || r.Method == http.MethodPut {
		sum := sha256.Sum256(body)
		if r.Header.Get("X-Content-Sha256") != base64.StdEncoding.EncodeToString(sum[:]) {
			return false
		}
		required = append(required, "content-length", "content-type", "x-content-sha256")
	}
	signed := strings.Fields(params["headers"])
	if slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(signed, name) }) {
		return false
	}
	signature, err := base64.StdEncoding.DecodeString(params["signature"])
	digest := sha256.Sum256([]byte(signingText(r, signed)))
	return err == nil && rsa.VerifyPKCS1v15(&userKey().PublicKey, crypto.SHA256, digest[:], signature) == nil
}

func signatureParams(header string) map[string]string {
	list, ok := strings.CutPrefix(header, "Signature ")
	if !ok {
		return nil
	}
	params := map[string]string{}
	for param := range strings.SplitSeq(list, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(param), "=")
		params[name] = strings.Trim(value, `"`)
	}
	return params
}

func signingText(r *http.Request, names []string) string {
	lines := make([]string, len(names))
	for i, name := range names {
		value := r.Header.Get(name)
		switch name {
		case "(request-target)":
			value = strings.ToLower(r.Method) + " " + r.URL.RequestURI()
		case "host":
			value = r.Host
		}
		lines[i] = name + ": " + value
	}
	return strings.Join(lines, "\n")
}
