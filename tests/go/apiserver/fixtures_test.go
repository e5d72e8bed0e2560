// Objects that tests of several topics need.

package apiserver_test

import (
	"testing"

	"example.com/clients/internal/suite"
)

const (
	crds       = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	configMap  = `{metadata: {name: web}}`
	deployment = `{metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: "web:1"}]}}}}`
	binding  = `{apiVersion: v1, kind: Binding, metadata: {name: web}, target: {name: node-1}}`
	eviction = `{apiVersion: policy/v1, kind: Eviction, metadata: {name: web}}`
)

// namespace is the name of a test's own namespace.
type namespace string

// newNamespace adds the ServiceAccount that pods need, and that a controller-manager would make.
func newNamespace(t *testing.T) namespace {
	ns := namespace(suite.Namespace(t, cluster))

	// A server that makes the account itself answers 409, so the patch is what must succeed.
	post(t, ns.core("serviceaccounts"), `{metadata: {name: default}}`)
	patch(t, ns.core("serviceaccounts/default"), `{automountServiceAccountToken: false}`).is(200, `{}`)

	return ns
}

func (ns namespace) core(rest string) string {
	return "/api/v1/namespaces/" + string(ns) + "/" + rest
}

func (ns namespace) in(groupVersion, rest string) string {
	return "/apis/" + groupVersion + "/namespaces/" + string(ns) + "/" + rest
}

// createPod makes a pod named web and returns its path. The node need not exist, and may be empty.
// The pod asks for a scheduler that does not exist, so that only the test writes to it.
func createPod(t *testing.T, ns namespace, node string) string {
	t.Helper()

	post(t, ns.core("pods"), `{metadata: {name: web}, spec: {nodeName: "`+node+`", schedulerName: nobody, containers: [
		{name: app, image: "web:1", resources: {requests: {cpu: 100m, memory: 64Mi}}}]}}`).is(201, `{}`)

	return ns.core("pods/web")
}

// widgetCRD defines the kind Widget. Its group is named after the namespace, so that no two tests share it.
func widgetCRD(ns namespace, spec string) string {
	return `{metadata: {name: widgets.` + ns.group() + `}, spec: {group: ` + ns.group() + `, scope: Namespaced,
		names: {kind: Widget, plural: widgets}, ` + spec + `}}`
}

func (ns namespace) group() string {
	return string(ns) + ".example.com"
}

// installWidgets returns the path of the namespace's Widgets in v1, once they are served.
func installWidgets(t *testing.T, ns namespace, spec string) string {
	t.Helper()

	post(t, crds, widgetCRD(ns, spec)).is(201, `{}`)
	t.Cleanup(func() {
		remove(t, crds+"/widgets."+ns.group()).is(200, `{}`)
		suite.Eventually(t, "the CRD is gone", func() bool { return get(t, crds+"/widgets."+ns.group()).code == 404 })
	})

	widgets := ns.in(ns.group()+"/v1", "widgets")
	suite.Eventually(t, "the CRD is served", func() bool {
		// Until then the answer is a 404 in plain text, which get would not accept.
		return open(t, admin, "GET", widgets, "", nil).StatusCode == 200
	})

	return widgets
}

// applyWidget creates or changes a Widget. kube-apiserver holds a POST back for two seconds while its CRD is new,
// and does not do so to an apply.
func applyWidget(t *testing.T, ns namespace, version, name, fields string) answer {
	path := ns.in(ns.group()+"/"+version, "widgets/"+name+"?fieldManager=test&force=true")
	body := `{apiVersion: ` + ns.group() + `/` + version + `, kind: Widget, ` + fields + `}`

	widget := parse(body)
	widget["metadata"] = object{"name": name}

	return send(t, admin, "PATCH", path, applyType, []byte(show(widget)))
}

// oneVersion returns the part of a CRD's spec that serves v1 with this schema.
func oneVersion(schema string) string {
	return `versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
		schema: {openAPIV3Schema: ` + schema + `}}]`
}
