package essemu

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	acs3 = "ACS3-HMAC-SHA256"
	// maxClockSkew is how far a request's date may be from the real clock.
	maxClockSkew = 15 * time.Minute
)

// envelope is what either signature scheme says about a request.
type envelope struct {
	action, version, keyID, date, nonce string
	// genuine is whether the signature is that of the account's secret.
	genuine bool
}

func usesACS3(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Authorization"), acs3+" ")
}

func openACS3(r *http.Request, body []byte) envelope {
	fields := map[string]string{}
	for field := range strings.SplitSeq(strings.TrimPrefix(r.Header.Get("Authorization"), acs3+" "), ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	names, signature := signACS3(r, body, AccessKeySecret)
	return envelope{
		action: r.Header.Get("X-Acs-Action"), version: r.Header.Get("X-Acs-Version"),
		date: r.Header.Get("X-Acs-Date"), nonce: r.Header.Get("X-Acs-Signature-Nonce"), keyID: fields["Credential"],
		genuine: fields["SignedHeaders"] == names && hmac.Equal([]byte(fields["Signature"]), []byte(signature)) &&
			r.Header.Get("X-Acs-Content-Sha256") == hexSHA256(body),
	}
}

// signACS3 returns the headers that must be signed, and the signature.
func signACS3(r *http.Request, body []byte, secret string) (signedHeaders, signature string) {
	headers := map[string]string{"host": r.Host}
	for name := range r.Header {
		if lower := strings.ToLower(name); lower == "content-type" || strings.HasPrefix(lower, "x-acs-") {
			headers[lower] = strings.TrimSpace(r.Header.Get(name))
		}
	}
	names := slices.Sorted(maps.Keys(headers))
	var block strings.Builder
	for _, name := range names {
		block.WriteString(name + ":" + headers[name] + "\n")
	}
	signedHeaders = strings.Join(names, ";")
	canonical := strings.Join([]string{r.Method, "/", canonicalQuery(r.URL.Query()), block.String(), signedHeaders, hexSHA256(body)}, "\n")
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(acs3 + "\n" + hexSHA256([]byte(canonical))))
	return signedHeaders, hex.EncodeToString(mac.Sum(nil))
}

// openV1 reads the older scheme, and takes its parameters out of all.
func openV1(method string, all url.Values) envelope {
	got := all.Get("Signature")
	all.Del("Signature")
	e := envelope{
		action: all.Get("Action"), version: all.Get("Version"),
		date: all.Get("Timestamp"), nonce: all.Get("SignatureNonce"), keyID: all.Get("AccessKeyId"),
		genuine: all.Get("SignatureMethod") == "HMAC-SHA1" && all.Get("SignatureVersion") == "1.0" &&
			hmac.Equal([]byte(got), []byte(signV1(method, all, AccessKeySecret))),
	}
	for name := range strings.FieldsSeq("Action Version Format Timestamp AccessKeyId SignatureNonce SignatureMethod SignatureVersion SignatureType") {
		all.Del(name)
	}
	return e
}

func signV1(method string, all url.Values, secret string) string {
	mac := hmac.New(sha1.New, []byte(secret+"&"))
	mac.Write([]byte(method + "&%2F&" + url.QueryEscape(canonicalQuery(all))))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// canonicalQuery sorts by name and encodes as RFC 3986 does.
func canonicalQuery(v url.Values) string { return strings.ReplaceAll(v.Encode(), "+", "%20") }

func hexSHA256(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

func (c *Cloud) authenticate(e envelope) *failure {
	date, err := time.Parse(secondLayout, e.date)
	switch {
	case e.keyID == "":
		return missing("AccessKeyId")
	case e.keyID != AccessKeyID:
		return badRequest("InvalidAccessKeyId.NotFound", "The Access Key ID provided does not exist in our records.")
	case !e.genuine:
		return &failure{http.StatusForbidden, "SignatureDoesNotMatch", "The signature we calculated does not match the one you provided."}
	case err != nil:
		return badRequest("InvalidTimeStamp.Format", "Specified time stamp or date value is not well formatted.")
	case time.Since(date).Abs() > maxClockSkew:
		return badRequest("InvalidTimeStamp.Expired", "Specified time stamp or date value is expired.")
	case e.nonce == "":
		return missing("SignatureNonce")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, used := c.nonces.get(e.nonce); used {
		return badRequest("SignatureNonceUsed", "Specified signature nonce was used already.")
	}
	c.nonces.put(e.nonce, struct{}{})
	return nil
}
