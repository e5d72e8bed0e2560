// What an admission webhook receives, and in which order.

package apiserver_test

import (
	"testing"

	"example.com/clients/internal/suite"
)

func TestAdmissionReviewOfACreate(t *testing.T) {
	ns := newNamespace(t)
	early := install(t, ns, mutating, hook{name: "early"})
	late := install(t, ns, validating, hook{name: "late"})

	stored := post(t, ns.core("configmaps?fieldManager=test"), `{metadata: {generateName: web-}}`).is(201, `{}`)
	name := stored.text("metadata.name")

	early.expectRequest(t, `{uid: SET, operation: CREATE, name: null, namespace: `+string(ns)+`, dryRun: false,
		kind: {group: "", version: v1, kind: ConfigMap}, requestKind: {group: "", version: v1, kind: ConfigMap},
		resource: {group: "", version: v1, resource: configmaps}, subResource: null,
		userInfo: {username: SET, groups: SET}, oldObject: null,
		options: {apiVersion: meta.k8s.io/v1, kind: CreateOptions, fieldManager: test},
		object: {apiVersion: v1, kind: ConfigMap, metadata: {generateName: web-, namespace: `+string(ns)+`,
			name: null, uid: null, creationTimestamp: null, resourceVersion: null}}}`)
	late.expectRequest(t, `{name: `+name+`, object: {metadata: {name: `+name+`,
		uid: "`+stored.text("metadata.uid")+`", creationTimestamp: SET, resourceVersion: null}}}`)
}

func TestAdmissionReviewOfLaterWrites(t *testing.T) {
	for _, resource := range []string{mutating, validating} {
		t.Run(resource, func(t *testing.T) {
			ns := newNamespace(t)
			pod := createPod(t, ns, "")
			web := ns.core("configmaps/web")
			post(t, ns.core("configmaps"), `{metadata: {name: web}, data: {a: one}}`).is(201, `{}`)
			post(t, ns.in("apps/v1", "deployments"), deployment).is(201, `{}`)
			calls := install(t, ns, resource, hook{name: "hook", settings: rule(`"*"`, `"*/*"`)})

			patch(t, web, `{data: {a: two}}`).is(200, `{}`)
			calls.expectRequest(t, `{operation: UPDATE, name: web, options: {kind: UpdateOptions},
				object: {data: {a: two}, metadata: {uid: SET, resourceVersion: SET}},
				oldObject: {apiVersion: v1, kind: ConfigMap, data: {a: one}}}`)

			remove(t, web+"?dryRun=All&propagationPolicy=Background").is(200, `{}`)
			calls.expectRequest(t, `{operation: DELETE, name: web, dryRun: true,
				object: null, oldObject: {data: {a: two}},
				options: {kind: DeleteOptions, dryRun: [All], propagationPolicy: Background}}`)

			remove(t, ns.core("configmaps")).is(200, `{}`)
			calls.expectRequest(t, `{operation: DELETE, name: null, object: null, oldObject: {metadata: {name: web}}}`)

			patch(t, ns.in("apps/v1", "deployments/web/scale"), `{spec: {replicas: 2}}`).is(200, `{}`)
			calls.expectRequest(t, `{operation: UPDATE, kind: {group: autoscaling, version: v1, kind: Scale},
				resource: {group: apps, resource: deployments}, subResource: scale, requestSubResource: scale,
				object: {kind: Scale, spec: {replicas: 2}}, oldObject: {kind: Scale, spec: {replicas: 1}}}`)

			patch(t, pod+"/status", `{status: {message: hello}}`).is(200, `{}`)
			calls.expectRequest(t, `{kind: {kind: Pod}, subResource: status, object: {status: {message: hello}}}`)

			post(t, pod+"/binding", binding).is(201, `{}`)
			calls.expectRequest(t, `{operation: CREATE, name: web, kind: {group: "", kind: Binding},
				resource: {resource: pods}, subResource: binding, object: {target: {name: node-1}}, oldObject: null}`)

			post(t, pod+"/eviction", eviction).is(201, `{}`)
			calls.expectRequest(t, `{operation: CREATE, name: web, kind: {group: policy, version: v1, kind: Eviction},
				resource: {group: "", resource: pods}, subResource: eviction, object: {kind: Eviction}}`)
		})
	}
}

func TestAdmissionOfADryRun(t *testing.T) {
	ns := newNamespace(t)
	calls := install(t, ns, mutating, hook{"hook", `sideEffects: NoneOnDryRun`, addLabel("seen")})

	post(t, ns.core("configmaps?dryRun=All"), configMap).is(201, `{metadata: {labels: {seen: SET}}}`)
	calls.expectRequest(t, `{dryRun: true, options: {dryRun: [All]}}`)
	get(t, ns.core("configmaps/web")).is(404, `{}`)
}

func TestAdmissionReviewInV1beta1(t *testing.T) {
	ns := newNamespace(t)

	// The older review asks neither for the uid nor for the type of the patch.
	calls := install(t, ns, mutating, hook{"hook", `admissionReviewVersions: [v9, v1beta1, v1]`, func(r *response) {
		addLabel("seen")(r)
		r.UID = ""
		r.PatchType = nil
	}})

	post(t, ns.core("configmaps"), configMap).is(201, `{metadata: {labels: {seen: SET}}}`)
	expect(t, "review", calls.expectRequest(t, `{name: web}`), `{apiVersion: admission.k8s.io/v1beta1}`)
}

func TestAdmissionOrder(t *testing.T) {
	ns := newNamespace(t)
	calls := install(t, ns, validating, hook{name: "a"})
	calls.install(t, ns, mutating, hook{name: "z"}, hook{name: "b"})
	calls.install(t, ns, mutating, hook{name: "m", reply: addLabel("seen")})

	post(t, ns.core("configmaps"), configMap).is(201, `{}`)

	// Configurations go by name, and the webhooks within one as they are listed.
	names, reviews := calls.take()
	suite.Equal(t, "order", names, []string{"m", "z", "b", "a"})
	for _, review := range reviews[1:] {
		expect(t, "a later review", review, `{request: {object: {metadata: {labels: {seen: SET}}}}}`)
	}
}

func TestAdmissionReinvocation(t *testing.T) {
	const again = `reinvocationPolicy: IfNeeded`
	cases := []struct {
		name  string
		hooks []hook
		want  []string
	}{
		{"never", []hook{{"a", "", nil}, {"b", "", addLabel("b")}}, []string{"a", "b"}},
		{"a later change", []hook{{"a", again, nil}, {"b", "", addLabel("b")}}, []string{"a", "b", "a"}},
		{"only its own change", []hook{{"a", again, addLabel("a")}, {"b", again, nil}}, []string{"a", "b"}},
		{"at most twice", []hook{{"a", again, addLabel("a")}, {"b", again, addLabel("b")}},
			[]string{"a", "b", "a", "b"}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			ns := newNamespace(t)
			calls := install(t, ns, mutating, c.hooks...)

			post(t, ns.core("configmaps"), configMap).is(201, `{}`)
			names, _ := calls.take()
			suite.Equal(t, "calls", names, c.want)
		})
	}
}

// addLabel replaces all the labels, so two such webhooks undo each other's work.
func addLabel(name string) func(*response) {
	return patchWith(`[{op: add, path: /metadata/labels, value: {` + name + `: here}}]`)
}
