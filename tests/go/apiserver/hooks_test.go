// Admission webhooks on loopback, which record what they receive.

package apiserver_test

import (
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"example.com/clients/internal/suite"
)

const (
	mutating   = "mutatingwebhookconfigurations"
	validating = "validatingwebhookconfigurations"
)

type response = admissionv1.AdmissionResponse

// hook is one webhook. As it comes, it allows every write of a ConfigMap in the test's namespace.
type hook struct {
	name string
	// settings are fields of the webhook in YAML, which replace the usual ones.
	settings string
	// reply may change the response before it is sent.
	reply func(*response)
}

func deny(status metav1.Status) func(*response) {
	return func(r *response) {
		r.Allowed = false
		r.Result = &status
	}
}

func patchWith(operations string) func(*response) {
	return func(r *response) {
		r.PatchType = new(admissionv1.PatchTypeJSONPatch)
		r.Patch = toJSON(operations)
	}
}

// rule returns the settings for these operations on these resources, in any group and version.
func rule(operations, resources string) string {
	return `rules: [{apiGroups: ["*"], apiVersions: ["*"], scope: Namespaced,
		operations: [` + operations + `], resources: [` + resources + `]}]`
}

// recorder keeps the calls that a test's webhooks receive.
type recorder struct {
	lock    sync.Mutex
	names   []string
	reviews []object
}

// take returns the names of the webhooks called since the last time, in order, and the review that each received.
func (r *recorder) take() (names []string, reviews []object) {
	r.lock.Lock()
	defer r.lock.Unlock()

	names, r.names = r.names, nil
	reviews, r.reviews = r.reviews, nil

	return names, reviews
}

// expectCalls ignores the order, because validating webhooks are called all at once.
func (r *recorder) expectCalls(t *testing.T, what string, want ...string) {
	t.Helper()

	names, _ := r.take()
	slices.Sort(names)
	slices.Sort(want)
	suite.Equal(t, "webhooks called for "+what, names, want)
}

// expectRequest checks that there was one call, and compares its request with the pattern.
func (r *recorder) expectRequest(t *testing.T, pattern string) object {
	t.Helper()

	_, reviews := r.take()
	suite.Equal(t, "number of calls", len(reviews), 1)
	expect(t, "review", reviews[0], `{kind: AdmissionReview, request: `+pattern+`}`)

	return reviews[0]
}

func (r *recorder) handler(h hook) http.HandlerFunc {
	return func(writer http.ResponseWriter, request *http.Request) {
		var review object
		body, _ := io.ReadAll(request.Body)
		if err := utiljson.Unmarshal(body, &review); err != nil {
			http.Error(writer, err.Error(), http.StatusBadRequest)
			return
		}

		r.lock.Lock()
		r.names = append(r.names, h.name)
		r.reviews = append(r.reviews, review)
		r.lock.Unlock()

		reply := &response{UID: types.UID(review["request"].(object)["uid"].(string)), Allowed: true}
		if h.reply != nil {
			h.reply(reply)
		}
		writeJSON(writer, object{"apiVersion": review["apiVersion"], "kind": review["kind"], "response": reply})
	}
}

func writeJSON(writer http.ResponseWriter, body object) {
	writer.Header().Set("Content-Type", "application/json")
	json.NewEncoder(writer).Encode(body)
}

// serve returns the clientConfig of a TLS server that lasts as long as the test.
func serve(t *testing.T, handler http.Handler) object {
	server := httptest.NewUnstartedServer(handler)
	// Some tests make the handshake fail on purpose.
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return object{"url": server.URL, "caBundle": certificate}
}

// install makes a mutating or a validating configuration, and waits until the server uses it.
func install(t *testing.T, ns namespace, resource string, hooks ...hook) *recorder {
	t.Helper()

	calls := &recorder{}
	calls.install(t, ns, resource, hooks...)

	return calls
}

// install names the configuration after its first webhook.
func (r *recorder) install(t *testing.T, ns namespace, resource string, hooks ...hook) {
	t.Helper()
	name := string(ns) + "-" + hooks[0].name

	var webhooks []object
	for _, h := range hooks {
		webhooks = append(webhooks, r.webhook(t, ns, h))
	}

	// One more webhook refuses a Secret with a label of its own. Once it does, the others are in use as well.
	labels := `{probe: ` + name + "-" + resource[:3] + `}`
	settings := rule("CREATE", "secrets") + `, namespaceSelector: {}, objectSelector: {matchLabels: ` + labels + `}`
	probe := hook{"probe", settings, deny(metav1.Status{Code: http.StatusTeapot})}
	webhooks = append(webhooks, new(recorder).webhook(t, ns, probe))

	path := "/apis/admissionregistration.k8s.io/v1/" + resource
	post(t, path, show(object{"metadata": object{"name": name}, "webhooks": webhooks})).is(201, `{}`)
	t.Cleanup(func() { remove(t, path+"/"+name).is(200, `{}`) })

	suite.Eventually(t, "the webhooks are called", func() bool {
		secret := `{metadata: {name: probe, labels: ` + labels + `}}`
		return post(t, namespace("default").core("secrets?dryRun=All"), secret).code == http.StatusTeapot
	})
}

func (r *recorder) webhook(t *testing.T, ns namespace, h hook) object {
	webhook := parse(`{name: ` + h.name + `.example.com, admissionReviewVersions: [v1], sideEffects: None,
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ` + string(ns) + `}},
		` + rule(`"*"`, "configmaps") + `}`)
	settings := parse("{" + h.settings + "}")
	maps.Copy(webhook, settings)

	// A test may replace a part of the clientConfig, and still needs the rest.
	clientConfig := serve(t, r.handler(h))
	replaced, _ := settings["clientConfig"].(object)
	maps.Copy(clientConfig, replaced)
	webhook["clientConfig"] = clientConfig

	return webhook
}
