// CEL rules in the schemas of CRDs.

package apiserver_test

import (
	"fmt"
	"testing"

	"example.com/clients/internal/suite"
)

const (
	shortText = `type: string, maxLength: 64`
	numbers   = `type: array, maxItems: 8, items: {type: integer}`
	bounds    = `type: object, properties: {min: {type: integer}, max: {type: integer}}`
)

// ruled returns a schema with one rule, and with any further fields of that rule.
func ruled(schema, rule, more string) string {
	return fmt.Sprintf(`{%s, x-kubernetes-validations: [{rule: %q, %s}]}`, schema, rule, more)
}

func withSpec(properties string) string {
	return oneVersion(`{type: object, properties: {spec: {type: object, properties: {` + properties + `}}}}`)
}

func TestRulesAcceptAndRefuse(t *testing.T) {
	t.Parallel()
	cases := []struct{ field, schema, rule, good, bad string }{
		{"escaped", `type: object,
			properties: {a-b: {type: integer}, c.d: {type: integer}, namespace: {type: integer}}`,
			"self.a__dash__b + self.c__dot__d == self.__namespace__",
			`{a-b: 1, c.d: 2, namespace: 3}`, `{a-b: 1, c.d: 2, namespace: 4}`},
		{"optional", bounds, "self.?min.orValue(0) < 5", `{}`, `{min: 5}`},
		{"double", `type: number`, "self / 2.0 > 0.75", `2`, `1`},
		{"duration", shortText + `, format: duration`, "self <= duration('1h')", `59m`, `1h1s`},
		{"time", shortText + `, format: date-time`, "self < timestamp('2030-01-01T00:00:00Z')",
			`"2030-01-01T00:30:00+01:00"`, `"2030-01-01T00:30:00Z"`},
		{"bytes", shortText + `, format: byte`, "self == b'abc'", `YWJj`, `YWJk`},
		{"int", `x-kubernetes-int-or-string: true`, "type(self) == int ? self > 0 : self == '50%'", `1`, `0`},
		{"string", `x-kubernetes-int-or-string: true`, "type(self) == int ? self > 0 : self == '50%'", `50%`, `"1"`},
		{"quantity", shortText, "isQuantity(self) && quantity(self).add(quantity('24Mi')).isLessThan(quantity('1Gi'))",
			`999Mi`, `1000Mi`},
		{"url", shortText, "isURL(self) && url(self).getHostname() == 'example.com'",
			`"https://example.com:8/a"`, `example.com`},
		{"ip", shortText, "isIP(self) && ip(self).family() == 6", `"::1"`, `127.0.0.1`},
		{"cidr", shortText, "cidr('127.0.0.0/8').containsCIDR(self) && cidr(self).prefixLength() == 24",
			`127.1.2.0/24`, `127.1.0.0/16`},
		{"lists", numbers, "self.isSorted() && self.sum() == 6 && self.max() == 3 && self.indexOf(2) == 1",
			`[1, 2, 3]`, `[3, 2, 1]`},
		{"sets", numbers, "sets.contains(self, [1, 2])", `[2, 3, 1]`, `[1]`},
		{"macros", numbers, "self.exists_one(x, x > 1) && self.all(i, x, x > i)", `[1, 2]`, `[2, 3]`},
		{"maps", `type: object, maxProperties: 4, additionalProperties: {type: integer}`,
			"self.all(k, self[k] > 0)", `{a: 1}`, `{a: 0}`},
		{"regex", shortText, "self.matches('^[a-z]') && self.findAll('[0-9]+') == ['1', '23']", `a1b23`, `a1b2`},
		{"strings", shortText, "self.lowerAscii().split('/')[0] == 'a' && '%s!'.format([self]).endsWith('b!')",
			`A/b`, `B/b`},
		{"format", shortText, "!format.dns1123Label().validate(self).hasValue()", `web-1`, `Web_1`},
		{"semver", shortText, "isSemver(self) && semver(self).isGreaterThan(semver('1.9.0'))", `1.10.0`, `1.8.0`},
	}

	properties := ""
	for _, c := range cases {
		properties += c.field + ": " + ruled(c.schema, c.rule, "") + ", "
	}
	ns := newNamespace(t)
	installWidgets(t, ns, withSpec(properties))

	for _, c := range cases {
		t.Run(c.field, func(t *testing.T) {
			applyWidget(t, ns, "v1", c.field, `spec: {`+c.field+`: `+c.bad+`}`).
				isInvalid("FieldValueInvalid", "spec."+c.field, "failed rule: "+c.rule)
			applyWidget(t, ns, "v1", c.field, `spec: {`+c.field+`: `+c.good+`}`).is(201, `{}`)
		})
	}
}

func TestRulesExplainARefusal(t *testing.T) {
	t.Parallel()
	cases := []struct{ field, more, cause, path, message string }{
		{"message", `message: too low`, "FieldValueInvalid", "", "too low"},
		// With string(self.min) in place of format, kube-apiserver would refuse the CRD for its estimated cost.
		{"expression", `message: unused, messageExpression: "'max is below %d'.format([self.min])"`,
			"FieldValueInvalid", "", "max is below 2"},
		{"fallback", `message: too low, messageExpression: "self.min / 0 > 0 ? 'a' : 'b'"`,
			"FieldValueInvalid", "", "too low"},
		{"forbidden", `message: too low, reason: FieldValueForbidden`,
			"FieldValueForbidden", "", "spec.forbidden: Forbidden: too low"},
		{"required", `message: too low, reason: FieldValueRequired`,
			"FieldValueRequired", "", "spec.required: Required value: too low"},
		{"duplicate", `reason: FieldValueDuplicate`, "FieldValueDuplicate", "", "spec.duplicate: Duplicate value"},
		{"path", `message: too low, fieldPath: .max`, "FieldValueInvalid", ".max", "too low"},
	}

	properties := ""
	for _, c := range cases {
		properties += c.field + ": " + ruled(bounds, "self.min <= self.max", c.more) + ", "
	}
	ns := newNamespace(t)
	installWidgets(t, ns, withSpec(properties))
	create := func(spec string) answer { return applyWidget(t, ns, "v1", "web", `spec: `+spec) }

	for _, c := range cases {
		create(`{`+c.field+`: {min: 2, max: 1}}`).isInvalid(c.cause, "spec."+c.field+c.path, c.message)
	}

	create(`{message: {min: 2}}`).
		isInvalid("FieldValueInvalid", "spec.message", "no such key: max evaluating rule: too low")
	create(`{message: {min: 2, max: 1}, path: {min: 2, max: 1}}`).
		is(422, `{details: {name: web, kind: Widget, causes: [{}, {}]}}`)
}

func TestTransitionRules(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	rising := ruled(`type: integer`, "self >= oldSelf", `message: may only rise`)
	counting := ruled(`type: integer`, "self == oldSelf.orValue(0) + 1", `optionalOldSelf: true, message: counts up`)
	widgets := installWidgets(t, ns, withSpec(`level: `+rising+`,
		start: `+counting+`,
		ports: {type: array, maxItems: 8, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [name],
			items: {type: object, required: [name], properties: {name: {`+shortText+`}, level: `+rising+`}}},
		set: `+ruled(numbers+`, x-kubernetes-list-type: set`, "self == oldSelf", `message: is fixed`)))
	change := func(spec string) answer { return patch(t, widgets+"/web", `{spec: `+spec+`}`) }

	// Only a rule with optionalOldSelf runs where there is no old value.
	applyWidget(t, ns, "v1", "web", `spec: {start: 2}`).isInvalid("FieldValueInvalid", "spec.start", "counts up")
	applyWidget(t, ns, "v1", "web", `spec: {start: 1, level: 5}`).is(201, `{}`)
	change(`{start: 2}`).is(200, `{}`)

	// Nor is such a rule excused when its value stays the same.
	change(`{level: 6}`).isInvalid("FieldValueInvalid", "spec.start", "counts up")
	change(`{start: null, level: 4}`).isInvalid("FieldValueInvalid", "spec.level", "may only rise")
	change(`{start: null, level: null}`).is(200, `{}`)
	change(`{level: 4}`).is(200, `{}`)

	// An item of a map list is compared with the old item of the same key, wherever that was.
	change(`{ports: [{name: a, level: 1}, {name: b, level: 5}]}`).is(200, `{}`)
	change(`{ports: [{name: b, level: 4}]}`).isInvalid("FieldValueInvalid", "spec.ports[0].level", "may only rise")
	change(`{ports: [{name: c, level: 0}, {name: a, level: 2}]}`).is(200, `{}`)

	change(`{set: [1, 2]}`).is(200, `{}`)
	change(`{set: [2, 1]}`).is(200, `{}`)
	change(`{set: [2, 3]}`).isInvalid("FieldValueInvalid", "spec.set", "is fixed")
}

func TestANewRuleSparesUnchangedValues(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	widgets := installWidgets(t, ns, withSpec(`size: {type: integer}, note: {type: string}`))
	applyWidget(t, ns, "v1", "web", `spec: {size: 20}`).is(201, `{}`)

	stricter := withSpec(`note: {type: string}, size: ` + ruled(`type: integer`, "self < 10", `message: too large`))
	patch(t, crds+"/widgets."+ns.group(), `{spec: {`+stricter+`}}`).is(200, `{}`)
	suite.Eventually(t, "the rule is in use", func() bool {
		return patch(t, widgets+"/web?dryRun=All", `{spec: {size: 21}}`).code == 422
	})

	spared := patch(t, widgets+"/web", `{spec: {note: hello}}`).is(200, `{spec: {size: 20}}`)
	suite.Equal(t, "warnings", spared.warnings, []string{`spec.size: Invalid value: "integer": too large`})
	patch(t, widgets+"/web", `{spec: {size: 19}}`).isInvalid("FieldValueInvalid", "spec.size", "too large")
}

func TestRulesOnTheRootAndOnStatus(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	count := ruled(`type: integer`, "self >= 0", `message: negative`)
	widgets := installWidgets(t, ns, oneVersion(`{type: object,
		x-kubernetes-validations: [
			{rule: "self.kind == 'Widget' && self.metadata.name.startsWith('w')", message: bad name},
			{rule: "!has(self.status) || self.status.ready <= self.spec.size", message: too many}],
		properties: {
			spec: {type: object, required: [size], properties: {size: {type: integer}}},
			status: {type: object, properties: {ready: `+count+`}}}}`))

	applyWidget(t, ns, "v1", "other", `spec: {size: 2}`).isRefused(422, "Invalid", "bad name")
	applyWidget(t, ns, "v1", "other", `spec: {}`).
		isInvalid("FieldValueRequired", "spec.size", "some validation rules were not checked")

	// A create drops the status before any rule sees it.
	applyWidget(t, ns, "v1", "web", `spec: {size: 2}, status: {ready: -1}`).is(201, `{status: null}`)

	patch(t, widgets+"/web/status", `{status: {ready: -1}}`).isInvalid("FieldValueInvalid", "status.ready", "negative")
	patch(t, widgets+"/web/status", `{status: {ready: 3}}`).isRefused(422, "Invalid", "too many")
	patch(t, widgets+"/web/status", `{status: {ready: 2}}`).is(200, `{}`)
	patch(t, widgets+"/web", `{spec: {size: 1}}`).isRefused(422, "Invalid", "too many")
}

func TestABadRuleRefusesItsCRD(t *testing.T) {
	const at = "spec.validation.openAPIV3Schema.properties[spec].properties[a].x-kubernetes-validations[0]."
	cases := []struct{ name, rule, more, field, message string }{
		{"syntax", "self.min <", "", "rule", "compilation failed"},
		{"unknown field", "self.missing > 0", "", "rule", "undefined field 'missing'"},
		{"unknown function", "nothing(self.min)", "", "rule", "undeclared reference to 'nothing'"},
		{"wrong types", "self.min == 'a'", "", "rule", "found no matching overload"},
		{"not a condition", "self.min", "", "rule", "must evaluate to a bool"},
		{"message", "true", `messageExpression: "self.min +"`, "messageExpression", "compilation failed"},
		{"path", "true", `fieldPath: .missing`, "fieldPath", "must be a valid path"},
	}
	ns := newNamespace(t)

	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			crd := widgetCRD(ns, withSpec(`a: `+ruled(bounds, c.rule, c.more)))
			post(t, crds+"?dryRun=All", crd).isInvalid("FieldValueInvalid", at+c.field, c.message)
		})
	}
}
