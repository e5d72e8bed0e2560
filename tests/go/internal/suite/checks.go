package suite

import (
	"reflect"
	"testing"
	"time"
)

// Patience is how long a test waits for what should come at once. It is long for the sake of busy machines.
const Patience = 20 * time.Second

// Must ends the test if there is an error.
func Must(t *testing.T, err error) {
	t.Helper()

	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test if the values differ.
func Equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()

	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// Poll asks until the answer is yes, and reports whether that came in time.
func Poll(holds func() bool) bool {
	deadline := time.Now().Add(Patience)

	for !holds() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}

	return true
}

// Eventually ends the test if the condition does not come to hold.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()

	if !Poll(holds) {
		t.Fatalf("timed out waiting until %s", what)
	}
}
