// The subresources that change a pod's containers: resize and ephemeralcontainers.

package apiserver_test

import (
	"testing"
)

func TestResize(t *testing.T) {
	pod := createPod(t, newNamespace(t), "node-1")
	resources := func(values string) string { return `{spec: {containers: [{name: app, resources: ` + values + `}]}}` }
	more := resources(`{requests: {cpu: 200m}}`)

	strategicPatch(t, pod, more).
		isInvalid("FieldValueForbidden", "spec", "pod updates may not change fields other than")
	strategicPatch(t, pod+"/resize", more).is(200, `{kind: Pod, metadata: {generation: 2}}`)
	get(t, pod+"/resize").is(200, resources(`{requests: {cpu: 200m, memory: 64Mi}}`))

	// All but the resources and the resize policy is ignored.
	strategicPatch(t, pod+"/resize", `{metadata: {labels: {a: b}}, spec: {containers: [{name: app, image: other}]}}`).
		is(200, `{metadata: {labels: null}, spec: {containers: [{image: "web:1"}]}}`)

	// The resize policy is not ignored, but neither may it change.
	strategicPatch(t, pod+"/resize", `{spec: {containers: [
		{name: app, resizePolicy: [{resourceName: cpu, restartPolicy: RestartContainer}]}]}}`).
		isInvalid("FieldValueForbidden", "spec", "only cpu and memory resources are mutable")

	for _, c := range []struct{ name, values, cause, field, message string }{
		{"class", `{limits: {cpu: 200m, memory: 64Mi}}`, "FieldValueInvalid", "spec", "Pod QOS Class may not change"},
		{"storage", `{requests: {ephemeral-storage: 1Gi}}`,
			"FieldValueForbidden", "spec", "only cpu and memory resources are mutable"},
		{"removal", `{requests: {cpu: null}}`,
			"FieldValueForbidden", "spec.containers[0].resources.requests", "cannot be removed"},
		{"limit", `{limits: {cpu: 100m}}`,
			"FieldValueInvalid", "spec.containers[0].resources.requests", "less than or equal to cpu limit"},
	} {
		t.Run(c.name, func(t *testing.T) {
			strategicPatch(t, pod+"/resize", resources(c.values)).isInvalid(c.cause, c.field, c.message)
		})
	}
}

func TestEphemeralContainers(t *testing.T) {
	const at = "spec.ephemeralContainers"
	ns := newNamespace(t)
	pod := createPod(t, ns, "node-1")
	containers := func(list string) string { return `{spec: {ephemeralContainers: [` + list + `]}}` }
	const debug = `{name: debug, image: "shell:1", targetContainerName: app}`

	strategicPatch(t, pod, containers(debug)).
		isInvalid("FieldValueForbidden", "spec", "pod updates may not change fields other than")
	post(t, ns.core("pods"), `{metadata: {name: new}, spec: {containers: [{name: app, image: a}],
		ephemeralContainers: [`+debug+`]}}`).
		isInvalid("FieldValueForbidden", at, "cannot be set on create")

	strategicPatch(t, pod+"/ephemeralcontainers", containers(debug)).is(200, `{kind: Pod, metadata: {generation: 2}}`)
	get(t, pod).is(200, containers(`{name: debug, imagePullPolicy: IfNotPresent, terminationMessagePolicy: File}`))

	// The rest of the pod is ignored.
	strategicPatch(t, pod+"/ephemeralcontainers", `{spec: {containers: [{name: app, image: other}]}}`).
		is(200, `{spec: {containers: [{image: "web:1"}]}}`)

	for _, c := range []struct{ name, list, cause, field, message string }{
		{"removal", ``, "FieldValueForbidden", at, "may not be removed"},
		{"change", `{name: debug, image: "shell:2"}`, "FieldValueForbidden", at, "may not be changed"},
		{"name", debug + `, {name: app, image: a}`, "FieldValueDuplicate", at + "[1].name", `"app"`},
		{"image", debug + `, {name: b}`, "FieldValueRequired", at + "[1].image", ""},
		{"target", debug + `, {name: b, image: a, targetContainerName: c}`,
			"FieldValueNotFound", at + "[1].targetContainerName", ""},
		{"ports", debug + `, {name: b, image: a, ports: [{containerPort: 80}]}`,
			"FieldValueForbidden", at + "[1].ports", "cannot be set"},
	} {
		t.Run(c.name, func(t *testing.T) {
			patch(t, pod+"/ephemeralcontainers", containers(c.list)).isInvalid(c.cause, c.field, c.message)
		})
	}
}
