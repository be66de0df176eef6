package motoproxy

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/drover/drover/internal/testenv/moto"
)

// authenticate signs the request again with the one key that it knows. Its refusal quotes the
// request, as some of AWS's do.
func authenticate(request *http.Request, body []byte) *Refusal {
	given := request.Header.Get("Authorization")
	_, signed, _ := strings.Cut(given, "SignedHeaders=")
	signed, _, _ = strings.Cut(signed, ",")
	twin := &http.Request{
		Method: request.Method, Host: request.Host, ContentLength: request.ContentLength, Header: http.Header{},
		URL: &url.URL{Scheme: "http", Host: request.Host, Path: request.URL.Path},
	}
	for name := range strings.SplitSeq(signed, ";") {
		if name != "host" && name != "content-length" {
			twin.Header.Set(name, request.Header.Get(name))
		}
	}
	at, _ := time.Parse("20060102T150405Z", request.Header.Get("X-Amz-Date"))
	sum, keys := sha256.Sum256(body), aws.Credentials{AccessKeyID: moto.AccessKey, SecretAccessKey: moto.SecretKey}
	err := v4.NewSigner().SignHTTP(request.Context(), keys, twin, hex.EncodeToString(sum[:]), "ec2", moto.Region, at)
	if err == nil && twin.Header.Get("Authorization") == given {
		return nil
	}
	return &Refusal{
		Status: http.StatusUnauthorized, Code: "AuthFailure",
		Message: "AWS was not able to validate the provided access credentials: " + given + " " + request.Header.Get("X-Amz-Security-Token"),
	}
}
