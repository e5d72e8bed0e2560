// Requests and watches over plain HTTP. Bodies are written in YAML, which is shorter, and sent as JSON.

package apiserver_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/yaml"

	"example.com/clients/internal/suite"
)

const (
	jsonType     = "application/json"
	protobufType = "application/vnd.kubernetes.protobuf"
	applyType    = "application/apply-patch+yaml"
)

type object = map[string]any

// answer is what the server said to one request.
type answer struct {
	t        *testing.T
	request  string
	code     int
	body     object
	warnings []string
}

func get(t *testing.T, path string) answer {
	return send(t, admin, "GET", path, "", nil)
}

func post(t *testing.T, path, body string) answer {
	return send(t, admin, "POST", path, jsonType, toJSON(body))
}

func put(t *testing.T, path, body string) answer {
	return send(t, admin, "PUT", path, jsonType, toJSON(body))
}

func patch(t *testing.T, path, body string) answer {
	return send(t, admin, "PATCH", path, "application/merge-patch+json", toJSON(body))
}

func strategicPatch(t *testing.T, path, body string) answer {
	return send(t, admin, "PATCH", path, "application/strategic-merge-patch+json", toJSON(body))
}

func remove(t *testing.T, path string) answer {
	return send(t, admin, "DELETE", path, "", nil)
}

func send(t *testing.T, sender *http.Client, method, path, contentType string, body []byte) answer {
	t.Helper()

	response := open(t, sender, method, path, contentType, body)
	text, err := io.ReadAll(response.Body)
	suite.Must(t, err)

	got := answer{t: t, request: method + " " + path, code: response.StatusCode}
	if err := utiljson.Unmarshal(text, &got.body); err != nil {
		t.Fatalf("%s: the answer (%d) is not JSON: %q", got.request, got.code, text)
	}

	warnings, _ := utilnet.ParseWarningHeaders(response.Header["Warning"])
	for _, warning := range warnings {
		got.warnings = append(got.warnings, warning.Text)
	}

	return got
}

func open(t *testing.T, sender *http.Client, method, path, contentType string, body []byte) *http.Response {
	t.Helper()

	// Clean-ups send requests too, and the test's own context has ended by then.
	ctx, stop := context.WithTimeout(context.Background(), suite.Patience)
	t.Cleanup(stop)

	url := strings.TrimSuffix(config.Host, "/") + path
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	suite.Must(t, err)
	request.Header.Set("Accept", jsonType)
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}

	response, err := sender.Do(request)
	suite.Must(t, err)
	t.Cleanup(func() { response.Body.Close() })

	return response
}

// watcher is an open watch.
type watcher struct {
	t      *testing.T
	events *json.Decoder
}

// watchFromNow reports the changes to a collection that come after this call.
func watchFromNow(t *testing.T, path string) watcher {
	t.Helper()

	version := get(t, path).is(200, `{}`).text("metadata.resourceVersion")
	response := open(t, admin, "GET", path+"?watch=true&resourceVersion="+version, "", nil)
	suite.Equal(t, "status code of the watch", response.StatusCode, 200)

	return watcher{t, json.NewDecoder(response.Body)}
}

// next checks the type and the object of the next event.
func (w watcher) next(kind, pattern string) {
	w.t.Helper()

	var event object
	suite.Must(w.t, w.events.Decode(&event))
	expect(w.t, "watch event", event, `{type: `+kind+`, object: `+pattern+`}`)
}

// toJSON panics, because only a typing error in a test can make it fail.
func toJSON(text string) []byte {
	converted, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	if err != nil {
		panic(err.Error() + " in " + text)
	}

	return converted
}

func parse(text string) (parsed object) {
	if err := utiljson.Unmarshal(toJSON(text), &parsed); err != nil {
		panic(err)
	}

	return parsed
}

// show writes a value as JSON. That is YAML too, so the result can be sent as a body.
func show(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}

	return string(text)
}
