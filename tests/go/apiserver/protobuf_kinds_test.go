// For every built-in kind, a protobuf body means what the JSON body of the same Go object means.

package apiserver_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"example.com/clients/internal/suite"
)

// seeds is how many random objects of each kind are sent.
const seeds = 8

// Random objects are not valid. A mutating webhook sees them before validation does, and refuses them.
func TestProtobufMeansWhatJSONMeans(t *testing.T) {
	ns := newNamespace(t)
	calls := install(t, ns, mutating, hook{"record", `namespaceSelector: {}, matchPolicy: Exact,
		rules: [{apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]}],
		matchConditions: [{name: ours, expression: "has(request.name) && request.name == '` + randomName + `'"}]`,
		deny(metav1.Status{Code: 418})})

	for _, served := range creatableKinds(t, ns) {
		if served.kind.Group == admissionGroup {
			continue
		}

		t.Run(served.kind.GroupVersion().String()+"/"+served.kind.Kind, func(t *testing.T) {
			for seed := range int64(seeds) {
				sent := randomObject(t, served.kind, seed)
				seenByWebhook := func(contentType string) object {
					send(t, admin, "POST", served.path, contentType, encode(t, contentType, sent)).is(418, `{}`)
					review := calls.expectRequest(t, `{object: {kind: `+served.kind.Kind+`}}`)

					return review["request"].(object)["object"].(object)
				}

				// Some defaults are the present time, such as when a device was tainted.
				var fromProtobuf, fromJSON object
				withinOneSecond(func() {
					fromProtobuf = seenByWebhook(protobufType)
					fromJSON = seenByWebhook(jsonType)
				})
				expectSame(t, fmt.Sprint("seed ", seed), fromProtobuf, fromJSON)
			}
		})
	}
}

// withinOneSecond repeats the steps if the clock's second has changed during them, for at most five tries.
func withinOneSecond(steps func()) {
	for range 5 {
		start := time.Now().Unix()
		steps()
		if time.Now().Unix() == start {
			return
		}
	}
}

const admissionGroup = "admissionregistration.k8s.io"

// No webhook is called for the kinds that configure admission, so these objects are valid, and the answers compared.
func TestProtobufOfTheAdmissionKinds(t *testing.T) {
	const (
		rules = `[{apiGroups: [""], apiVersions: [v1],
			operations: [CREATE, DELETE], resources: [pods], scope: Namespaced}]`
		selector = `{matchLabels: {a: ""}, matchExpressions: [{key: b, operator: In, values: [c, d]}]}`
		webhook  = `name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 3,
			clientConfig: {url: "https://127.0.0.1:1/a", caBundle: AAEC}, rules: ` + rules + `,
			objectSelector: ` + selector + `, matchConditions: [{name: a, expression: "true"}]`
	)
	examples := map[string]string{
		"MutatingWebhookConfiguration":   `{webhooks: [{` + webhook + `, reinvocationPolicy: IfNeeded}]}`,
		"ValidatingWebhookConfiguration": `{webhooks: [{` + webhook + `, failurePolicy: Ignore}]}`,
		"ValidatingAdmissionPolicy": `{spec: {matchConstraints: {resourceRules: ` + rules + `},
			variables: [{name: a, expression: "1"}], validations: [{expression: "true", reason: Forbidden}]}}`,
		"ValidatingAdmissionPolicyBinding": `{spec: {policyName: a, validationActions: [Warn, Audit],
			paramRef: {selector: ` + selector + `, parameterNotFoundAction: Deny}}}`,
	}

	for _, served := range creatableKinds(t, "default") {
		example, isKnown := examples[served.kind.Kind]
		if !isKnown {
			continue
		}
		delete(examples, served.kind.Kind)

		sent := emptyObject(t, served.kind)
		suite.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(parse(example), sent))
		sent.GetObjectKind().SetGroupVersionKind(served.kind)
		sent.SetName("example")
		create := func(contentType string) object {
			return send(t, admin, "POST", served.path, contentType, encode(t, contentType, sent)).is(201, example).body
		}

		expectSame(t, served.kind.Kind, create(protobufType), create(jsonType))
	}

	suite.Equal(t, "kinds that are not served", slices.Collect(maps.Keys(examples)), nil)
}

// expectSame leaves out what the server makes anew for each request.
func expectSame(t *testing.T, what string, fromProtobuf, fromJSON object) {
	t.Helper()

	for _, field := range []string{"managedFields", "uid", "creationTimestamp"} {
		delete(fromProtobuf["metadata"].(object), field)
		delete(fromJSON["metadata"].(object), field)
	}

	if problem := mismatch("", fromProtobuf, fromJSON); problem != "" {
		t.Fatalf("%s: from protobuf, %s", what, problem)
	}
	if problem := mismatch("", fromJSON, fromProtobuf); problem != "" {
		t.Fatalf("%s: from JSON, %s", what, problem)
	}
}

type servedKind struct {
	kind schema.GroupVersionKind
	// path takes a create as a dry run.
	path string
}

func creatableKinds(t *testing.T, ns namespace) (kinds []servedKind) {
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(config).ServerGroupsAndResources()
	// The group of a CRD that an earlier test removed may still be listed.
	if !discovery.IsGroupDiscoveryFailedError(err) {
		suite.Must(t, err)
	}

	for _, list := range lists {
		prefix := "/apis/" + list.GroupVersion
		if list.GroupVersion == "v1" {
			prefix = "/api/v1"
		}

		for _, served := range list.APIResources {
			kind := schema.FromAPIVersionAndKind(list.GroupVersion, served.Kind)
			isSubresource := strings.Contains(served.Name, "/")
			isBuiltIn := scheme.Scheme.Recognizes(kind)
			if isSubresource || !isBuiltIn || !slices.Contains(served.Verbs, "create") {
				continue
			}

			path := prefix
			if served.Namespaced {
				path += "/namespaces/" + string(ns)
			}
			kinds = append(kinds, servedKind{kind, path + "/" + served.Name + "?dryRun=All"})
		}
	}

	if len(kinds) < 30 {
		t.Fatalf("discovery has only these kinds: %v", kinds)
	}

	return kinds
}
