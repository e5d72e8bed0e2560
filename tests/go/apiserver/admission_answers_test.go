// What the server makes of an admission webhook's answer, or of the lack of one.

package apiserver_test

import (
	"encoding/base64"
	"net/http"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/clients/internal/suite"
)

func TestAdmissionDenials(t *testing.T) {
	const denied = `admission webhook "hook.example.com" denied the request`
	cases := []struct {
		name            string
		status          metav1.Status
		code            int
		reason, message string
	}{
		{"bare", metav1.Status{}, 400, "", denied + " without explanation"},
		{"message", metav1.Status{Message: "not today"}, 400, "", denied + ": not today"},
		{"reason", metav1.Status{Reason: "Closed"}, 400, "Closed", denied + ": Closed"},
		{"code of a success", metav1.Status{Code: 200, Message: "no"}, 400, "", denied + ": no"},
		{"forbidden", metav1.Status{Code: 403, Reason: "Forbidden", Message: "no"}, 403, "Forbidden", denied + ": no"},
		{"invalid", metav1.Status{Code: 422, Reason: "Invalid", Message: "no", Details: &metav1.StatusDetails{
			Causes: []metav1.StatusCause{{Type: "FieldValueRequired", Field: "data"}},
		}}, 422, "Invalid", denied + ": no"},
	}
	for _, resource := range []string{mutating, validating} {
		for _, c := range cases {
			t.Run(resource+"/"+c.name, func(t *testing.T) {
				ns := newNamespace(t)
				install(t, ns, resource, hook{"hook", `failurePolicy: Ignore`, deny(c.status)})

				post(t, ns.core("configmaps"), configMap).
					isRefused(c.code, c.reason, c.message).
					is(c.code, show(object{"details": c.status.Details}))
				get(t, ns.core("configmaps/web")).is(404, `{}`)
			})
		}
	}
}

func TestAdmissionFailurePolicy(t *testing.T) {
	stranger, _, err := cert.GenerateSelfSignedCertKey("stranger.example.com", nil, nil)
	suite.Must(t, err)
	wrongBundle := `clientConfig: {caBundle: "` + base64.StdEncoding.EncodeToString(stranger) + `"},`

	cases := []struct {
		name, resource, settings string
		reply                    func(*response)
		message                  string
	}{
		{"wrong caBundle", validating, wrongBundle, nil, "certificate"},
		{"wrong uid", validating, "", func(r *response) { r.UID = "other" }, "expected response.uid="},
		{"broken connection", mutating, "", func(*response) { panic(http.ErrAbortHandler) }, "failed to call webhook"},
		{"patch from a validator", validating, "", addLabel("a"), "may not return response.patch"},
		{"patch without a type", mutating, "", func(r *response) { r.Patch = []byte("[]") },
			"but not response.patchType"},
		{"patch that is no list", mutating, "", patchWith(`{a: b}`), ""},
	}
	for _, c := range cases {
		t.Run(c.name+"/Fail", func(t *testing.T) {
			ns := newNamespace(t)
			install(t, ns, c.resource, hook{"hook", c.settings, c.reply})

			post(t, ns.core("configmaps"), configMap).
				isRefused(500, "InternalError", `failed calling webhook "hook.example.com"`).
				isRefused(500, "InternalError", c.message)
		})

		t.Run(c.name+"/Ignore", func(t *testing.T) {
			ns := newNamespace(t)
			install(t, ns, c.resource, hook{"hook", c.settings + ` failurePolicy: Ignore`, c.reply})

			post(t, ns.core("configmaps"), configMap).is(201, `{metadata: {labels: null}}`)
		})
	}
}

func TestAdmissionTimeout(t *testing.T) {
	create := func(policy string) answer {
		ns := newNamespace(t)
		neverAnswer := func(*response) { <-t.Context().Done() }
		install(t, ns, mutating, hook{"hook", `timeoutSeconds: 1, failurePolicy: ` + policy, neverAnswer})

		// The default timeout is ten seconds, so a server that ignored the setting would take that long.
		start := time.Now()
		got := post(t, ns.core("configmaps"), configMap)
		if took := time.Since(start); took < time.Second || took >= 10*time.Second {
			t.Fatalf("the server gave up after %v", took)
		}

		return got
	}

	create("Ignore").is(201, configMap)
	create("Fail").
		isRefused(500, "InternalError", `failed calling webhook "hook.example.com"`).
		isRefused(500, "InternalError", "deadline exceeded")
}

func TestAdmissionPatches(t *testing.T) {
	create := func(operations string) answer {
		ns := newNamespace(t)
		settings := rule("CREATE", "deployments") + `, failurePolicy: Ignore`
		install(t, ns, mutating, hook{"hook", settings, patchWith(operations)})

		return post(t, ns.in("apps/v1", "deployments"), deployment)
	}

	// The webhook sees the defaults, and what it adds or removes gets defaults in turn.
	create(`[{op: test, path: /spec/replicas, value: 1}, {op: remove, path: /spec/revisionHistoryLimit},
		{op: add, path: /spec/template/spec/containers/-, value: {name: sidecar, image: proxy}}]`).
		is(201, `{spec: {revisionHistoryLimit: 10, template: {spec: {containers: [
			{name: app}, {name: sidecar, imagePullPolicy: Always, terminationMessagePolicy: File}]}}}}`)

	create(`[{op: add, path: /spec/unknown, value: 1}]`).is(201, `{spec: {unknown: null}}`)
	create(`[{op: replace, path: /spec/replicas, value: -1}]`).isInvalid("FieldValueInvalid", "spec.replicas", "")

	// The policy Ignore covers a call that fails, and not a patch that does not fit.
	create(`[{op: remove, path: /spec/missing}]`).isRefused(500, "InternalError", "")
	create(`[{op: replace, path: /spec/replicas, value: many}]`).isRefused(500, "InternalError", "")
}

func TestAdmissionWarnings(t *testing.T) {
	ns := newNamespace(t)
	want := []string{`a "quoted" word`, "second", "third"}
	install(t, ns, mutating, hook{name: "first", reply: func(r *response) { r.Warnings = want[:2] }})
	install(t, ns, validating, hook{name: "repeats", reply: func(r *response) { r.Warnings = want[1:] }})

	suite.Equal(t, "warnings", post(t, ns.core("configmaps"), configMap).is(201, `{}`).warnings, want)

	install(t, ns, validating, hook{name: "denies", reply: deny(metav1.Status{})})
	suite.Equal(t, "warnings of a denial", remove(t, ns.core("configmaps/web")).is(400, `{}`).warnings, want)
}

func TestASlowWebhookStallsNothingElse(t *testing.T) {
	ns := newNamespace(t)
	post(t, ns.core("configmaps"), configMap).is(201, `{}`)

	reached := make(chan bool, 10)
	released := make(chan bool)
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	hold := func(*response) {
		reached <- true
		<-released
	}
	install(t, ns, validating, hook{"slow", `timeoutSeconds: 30, objectSelector: {matchLabels: {slow: here}}`, hold})

	events := watchFromNow(t, ns.core("configmaps"))
	finished := make(chan error, 1)
	go func() {
		web := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "web"}}
		label := client.RawPatch(types.MergePatchType, toJSON(`{metadata: {labels: {slow: here}}}`))
		finished <- cluster.Patch(t.Context(), web, label)
	}()
	suite.Eventually(t, "the webhook is reached", func() bool { return len(reached) > 0 })

	post(t, ns.core("configmaps"), `{metadata: {name: other}}`).is(201, `{}`)
	events.next("ADDED", `{metadata: {name: other}}`)

	patch(t, ns.core("configmaps/web"), `{data: {a: b}}`).is(200, `{}`)
	events.next("MODIFIED", `{metadata: {name: web, labels: null}}`)

	// The held patch was made from an object that has changed since, so it is made and admitted again.
	release()
	suite.Must(t, <-finished)
	events.next("MODIFIED", `{metadata: {labels: {slow: here}}, data: {a: b}}`)
	suite.Equal(t, "calls", len(reached), 2)
}
