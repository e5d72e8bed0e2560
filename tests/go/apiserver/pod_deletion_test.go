// The watch events of a pod's deletion, from start to end. No kubelet runs, so each test ends the grace period itself.

package apiserver_test

import (
	"testing"
	"time"

	"example.com/clients/internal/suite"
)

// watchedPod returns the path of a new pod, and a watch that starts after its creation.
func watchedPod(t *testing.T, node string) (string, watcher) {
	ns := newNamespace(t)
	return createPod(t, ns, node), watchFromNow(t, ns.core("pods"))
}

func terminating(seconds string) string {
	return `{kind: Pod, metadata: {deletionTimestamp: SET, deletionGracePeriodSeconds: ` + seconds + `}}`
}

func TestAGracefulDeletion(t *testing.T) {
	pod, events := watchedPod(t, "node-1")
	deadline := func(got answer) time.Time {
		parsed, err := time.Parse(time.RFC3339, got.text("metadata.deletionTimestamp"))
		suite.Must(t, err)

		return parsed
	}

	first := remove(t, pod).is(200, terminating("30")).is(200, `{metadata: {generation: 2}}`)
	events.next("MODIFIED", terminating("30"))
	suite.Equal(t, "time left", time.Until(deadline(first)).Round(10*time.Second), 30*time.Second)

	// Neither of these makes an event, since a grace period can only become shorter.
	remove(t, pod).is(200, terminating("30"))
	remove(t, pod+"?gracePeriodSeconds=60").is(200, terminating("30"))

	// The shorter period counts from the first request.
	second := remove(t, pod+"?gracePeriodSeconds=20").is(200, terminating("20"))
	events.next("MODIFIED", terminating("20"))
	suite.Equal(t, "time taken off", deadline(first).Sub(deadline(second)), 10*time.Second)

	remove(t, pod+"?gracePeriodSeconds=0").is(200, terminating("0"))
	events.next("MODIFIED", terminating("0"))
	events.next("DELETED", terminating("0"))
	get(t, pod).is(404, `{}`)
}

func TestADeletionWithNothingToWaitFor(t *testing.T) {
	for _, c := range []struct{ name, node, phase, query string }{
		{"unbound", "", "Pending", "?gracePeriodSeconds=60"},
		{"finished", "node-1", "Succeeded", ""},
		{"forced", "node-1", "Running", "?gracePeriodSeconds=0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			pod, events := watchedPod(t, c.node)
			patch(t, pod+"/status", `{status: {message: set, phase: `+c.phase+`}}`).is(200, `{}`)
			events.next("MODIFIED", `{}`)

			remove(t, pod+c.query).is(200, terminating("0"))
			events.next("MODIFIED", terminating("0"))
			events.next("DELETED", terminating("0"))
		})
	}
}

func heldPod(t *testing.T) (string, watcher) {
	pod, events := watchedPod(t, "node-1")

	patch(t, pod, `{metadata: {finalizers: [example.com/hold]}}`).is(200, `{}`)
	events.next("MODIFIED", `{}`)

	remove(t, pod).is(200, terminating("30"))
	events.next("MODIFIED", terminating("30"))

	return pod, events
}

func TestAFinalizerOutlastsTheGracePeriod(t *testing.T) {
	pod, events := heldPod(t)

	remove(t, pod+"?gracePeriodSeconds=0").is(200, terminating("0"))
	events.next("MODIFIED", terminating("0"))

	patch(t, pod, `{metadata: {finalizers: [example.com/hold, example.com/new]}}`).
		isInvalid("FieldValueForbidden", "metadata.finalizers", "no new finalizers can be added")

	// The write that removes the last finalizer is never stored, so the event still shows it.
	patch(t, pod, `{metadata: {finalizers: null}}`).is(200, `{metadata: {finalizers: null}}`)
	events.next("DELETED", `{metadata: {finalizers: [example.com/hold]}}`)
}

func TestTheGracePeriodOutlastsAFinalizer(t *testing.T) {
	pod, events := heldPod(t)

	patch(t, pod, `{metadata: {finalizers: null}}`).is(200, `{}`)
	events.next("MODIFIED", `{metadata: {finalizers: null, deletionGracePeriodSeconds: 30}}`)

	remove(t, pod+"?gracePeriodSeconds=0").is(200, `{}`)
	events.next("MODIFIED", terminating("0"))
	events.next("DELETED", terminating("0"))
}

func TestAnEvictionMarksThePodAndThenDeletesIt(t *testing.T) {
	pod, events := watchedPod(t, "node-1")

	post(t, pod+"/eviction", eviction).is(201, `{kind: Status, status: Success}`)
	events.next("MODIFIED", `{metadata: {deletionTimestamp: null},
		status: {conditions: [{type: DisruptionTarget, status: "True", reason: EvictionByEvictionAPI}]}}`)
	events.next("MODIFIED", terminating("30"))

	remove(t, pod+"?gracePeriodSeconds=0").is(200, `{}`)
	events.next("MODIFIED", terminating("0"))
	events.next("DELETED", terminating("0"))
}
