// Conversion webhooks that misbehave. The operator's suite covers one that works.

package apiserver_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"example.com/clients/internal/suite"
)

// installConverted serves Widgets in v1, which is stored, and in v2. The webhook changes nothing but the version,
// and then lets spoil change its response and each object in it. There is one Widget, named web.
func installConverted(t *testing.T, spoil func(response, widget object)) (ns namespace, v1, v2 string) {
	convert := func(writer http.ResponseWriter, request *http.Request) {
		var review struct {
			Request struct {
				UID, DesiredAPIVersion string
				Objects                []object
			}
		}
		if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
			http.Error(writer, err.Error(), http.StatusBadRequest)
			return
		}

		asked := review.Request
		response := object{"uid": asked.UID, "result": object{"status": "Success"}, "convertedObjects": asked.Objects}
		for _, widget := range asked.Objects {
			widget["apiVersion"] = asked.DesiredAPIVersion
			spoil(response, widget)
		}
		writeJSON(writer, object{
			"apiVersion": "apiextensions.k8s.io/v1",
			"kind":       "ConversionReview",
			"response":   response,
		})
	}

	const version = `served: true, schema: {openAPIV3Schema: {type: object, properties: {size: {type: integer}}}}`
	ns = newNamespace(t)
	v1 = installWidgets(t, ns, `versions: [
			{name: v1, storage: true, `+version+`},
			{name: v2, storage: false, `+version+`}],
		conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
			clientConfig: `+show(serve(t, http.HandlerFunc(convert)))+`}}`)
	applyWidget(t, ns, "v1", "web", `size: 1`).is(201, `{}`)

	return ns, v1, ns.in(ns.group()+"/v2", "widgets")
}

func fail(response, _ object) {
	response["result"] = object{"status": "Failure", "message": "out of order"}
}

func TestAFailedConversionFailsTheRequest(t *testing.T) {
	t.Parallel()
	ns, v1, v2 := installConverted(t, fail)
	expectFailure := func(got answer) {
		t.Helper()
		got.isRefused(500, "", "conversion webhook for "+ns.group()).isRefused(500, "", "failed: out of order")
	}

	expectFailure(get(t, v2+"/web"))
	expectFailure(patch(t, v2+"/web", `{size: 2}`))
	get(t, v1+"/web").is(200, `{size: 1}`)

	expectFailure(post(t, v2, `{apiVersion: `+ns.group()+`/v2, kind: Widget, metadata: {name: new}}`))
	get(t, v1+"/new").is(404, `{}`)

	// With a limit, kube-apiserver reads its storage when its cache of v2 has failed to fill.
	expectFailure(get(t, v2+"?limit=500"))
}

// kube-apiserver's watch stays open and silent here. It may also be refused, if the cache of v2 is not ready.
func TestAFailedConversionKeepsAnObjectFromAWatch(t *testing.T) {
	t.Parallel()
	_, _, v2 := installConverted(t, fail)

	sent, err := io.ReadAll(open(t, admin, "GET", v2+"?watch=true&resourceVersion=0&timeoutSeconds=1", "", nil).Body)
	suite.Must(t, err)
	if strings.Contains(string(sent), `"ADDED"`) {
		t.Fatalf("the watch sent a Widget that was not converted: %s", sent)
	}
}

// kube-apiserver does call the webhook meanwhile, to fill its cache of v2, so the calls cannot be counted.
func TestTheStorageVersionNeedsNoConversion(t *testing.T) {
	t.Parallel()
	_, v1, _ := installConverted(t, fail)
	events := watchFromNow(t, v1)

	patch(t, v1+"/web", `{size: 2}`).is(200, `{size: 2}`)
	events.next("MODIFIED", `{size: 2}`)
	get(t, v1).is(200, `{items: [{size: 2}]}`)

	remove(t, v1+"/web").is(200, `{}`)
	events.next("DELETED", `{size: 2}`)
}

func TestAWrongConversionIsRefused(t *testing.T) {
	t.Parallel()
	cases := []struct {
		name    string
		spoil   func(response, widget object)
		message string
	}{
		{"name", func(_, w object) { w["metadata"].(object)["name"] = "other" }, "must have the same name"},
		{"label", func(_, w object) { w["metadata"].(object)["labels"] = object{"a": "not valid"} }, "metadata.labels"},
		{"version", func(_, w object) { w["apiVersion"] = "example.com/v3" }, "invalid groupVersion"},
		{"uid", func(r, _ object) { r["uid"] = "other" }, "expected response.uid="},
		{"broken connection", func(_, _ object) { panic(http.ErrAbortHandler) }, "Kind=Widget failed: "},
		{"count", func(r, _ object) { r["convertedObjects"] = nil }, "returned 0 objects, expected 1"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			_, _, v2 := installConverted(t, c.spoil)
			get(t, v2+"/web").isRefused(500, "", c.message)
		})
	}
}

func TestAConversionMayChangeOnlySomeMetadata(t *testing.T) {
	t.Parallel()
	_, v1, v2 := installConverted(t, func(_, widget object) {
		metadata := widget["metadata"].(object)
		metadata["labels"] = object{"a": "b"}
		metadata["annotations"] = object{"c": "d"}
		metadata["finalizers"] = []string{"example.com/ignored"}
		widget["unknown"] = "pruned"
	})

	get(t, v2+"/web").is(200, `{size: 1, unknown: null,
		metadata: {labels: {a: b}, annotations: {c: d}, finalizers: null}}`)
	get(t, v1+"/web").is(200, `{metadata: {labels: null, annotations: null}}`)
}
