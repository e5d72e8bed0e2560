// Checks of answers against patterns.

package apiserver_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"example.com/clients/internal/suite"
)

// expect compares a value with a pattern in YAML. Fields that the pattern leaves out may hold anything, `null` stands
// for a field that is absent, and `SET` for one that is present. A list must have as many items as its pattern.
func expect(t *testing.T, what string, got object, pattern string) {
	t.Helper()

	if problem := mismatch("", got, parse(pattern)); problem != "" {
		t.Fatalf("%s: %s\nin %s", what, problem, show(got))
	}
}

// mismatch describes the first place where a value departs from a pattern, and is empty if there is none.
func mismatch(path string, got, pattern any) string {
	wantedFields, wantsObject := pattern.(object)
	fields, isObject := got.(object)
	if wantsObject && isObject {
		for name, wanted := range wantedFields {
			if problem := mismatch(path+"."+name, fields[name], wanted); problem != "" {
				return problem
			}
		}
		return ""
	}

	wantedItems, wantsList := pattern.([]any)
	items, isList := got.([]any)
	if wantsList && isList && len(items) == len(wantedItems) {
		for i, wanted := range wantedItems {
			if problem := mismatch(fmt.Sprintf("%s[%d]", path, i), items[i], wanted); problem != "" {
				return problem
			}
		}
		return ""
	}

	if show(got) == show(pattern) || (pattern == "SET" && got != nil) {
		return ""
	}

	return fmt.Sprintf("%s is %s, want %s", path, show(got), show(pattern))
}

// is checks the status code, and the body against a pattern as expect does.
func (a answer) is(code int, pattern string) answer {
	a.t.Helper()

	if a.code != code {
		a.t.Fatalf("%s: got %d, want %d\nin %s", a.request, a.code, code, show(a.body))
	}
	expect(a.t, a.request, a.body, pattern)

	return a
}

// isRefused checks for a Status with this code and reason, and with this text somewhere in its message.
func (a answer) isRefused(code int, reason, message string) answer {
	a.t.Helper()

	a.is(code, fmt.Sprintf(`{kind: Status, status: Failure, code: %d}`, code))
	suite.Equal(a.t, "the reason of "+a.text("message"), a.text("reason"), reason)
	if !strings.Contains(a.text("message"), message) {
		a.t.Fatalf("%s: the message %q lacks %q", a.request, a.text("message"), message)
	}

	return a
}

// isInvalid checks for a 422 that has, among its causes, one of this type for this field.
func (a answer) isInvalid(cause, field, message string) answer {
	a.t.Helper()
	a.isRefused(422, "Invalid", message)

	causes, _, _ := unstructured.NestedSlice(a.body, "details", "causes")
	isWanted := func(got any) bool { return mismatch("", got, object{"reason": cause, "field": field}) == "" }
	if !slices.ContainsFunc(causes, isWanted) {
		a.t.Fatalf("%s: no cause is %s at %s\nin %s", a.request, cause, field, show(causes))
	}

	return a
}

// text returns the string at a path such as "metadata.name".
func (a answer) text(path string) string {
	text, _, _ := unstructured.NestedString(a.body, strings.Split(path, ".")...)
	return text
}
