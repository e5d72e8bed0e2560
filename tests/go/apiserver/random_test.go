// Built-in objects whose fields are filled at random.

package apiserver_test

import (
	"encoding/json"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/randfill"

	"example.com/clients/internal/suite"
)

const randomName = "randomly-filled"

func emptyObject(t *testing.T, kind schema.GroupVersionKind) client.Object {
	empty, err := scheme.Scheme.New(kind)
	suite.Must(t, err)

	return empty.(client.Object)
}

func randomObject(t *testing.T, kind schema.GroupVersionKind, seed int64) client.Object {
	filled := emptyObject(t, kind)
	randfill.NewWithSeed(seed).NilChance(0.25).NumElements(1, 2).Funcs(fillers...).Fill(filled)

	filled.GetObjectKind().SetGroupVersionKind(kind)
	filled.SetName(randomName)
	filled.SetNamespace("")
	filled.SetManagedFields(nil)

	// Admission that is built into the server comes before the webhook, and looks these up.
	if pod, isPod := filled.(*corev1.Pod); isPod {
		pod.Spec.ServiceAccountName = "default"
		pod.Spec.AutomountServiceAccountToken = new(false)
		pod.Spec.PriorityClassName = ""
		pod.Spec.Priority = nil
		pod.Spec.PreemptionPolicy = nil
		pod.Spec.RuntimeClassName = nil
	}

	return filled
}

// fillers make zero values common, since the encodings differ most in those, and fill the types that have a syntax.
var fillers = []any{
	func(text *string, c randfill.Continue) { *text = oneOf(c, "", "a", c.String(12), c.String(12)) },
	func(number *int32, c randfill.Continue) { *number = oneOf(c, 0, -1, c.Int31()) },
	func(number *int64, c randfill.Continue) { *number = oneOf(c, 0, -1, c.Int63()) },
	func(quantity *resource.Quantity, c randfill.Continue) {
		*quantity = resource.MustParse(oneOf(c, "0", "250m", "1536Mi", "3e6"))
	},
	// A nil value in a map is null in JSON but empty in protobuf, so these are never nil.
	func(data *[]byte, c randfill.Continue) { *data = []byte(oneOf(c, "", "\x00\xff", c.String(12))) },
	func(extra *authenticationv1.ExtraValue, c randfill.Continue) { *extra = someTexts(c) },
	func(extra *authorizationv1.ExtraValue, c randfill.Continue) { *extra = someTexts(c) },
	func(extra *certificatesv1.ExtraValue, c randfill.Continue) { *extra = someTexts(c) },
	func(fields *metav1.FieldsV1, c randfill.Continue) { *fields = *metav1.NewFieldsV1(`{"f:a":{}}`) },
	func(raw *runtime.RawExtension, c randfill.Continue) { raw.Raw = []byte(`{"a":[1,"b",{"c":true}]}`) },
	func(schema *apiextensionsv1.JSONSchemaProps, c randfill.Continue) {
		if err := json.Unmarshal(toJSON(oneOf(c, schemas...)), schema); err != nil {
			panic(err)
		}
	},
}

// schemas stand in for random ones, which would nest without end. They hold each field that has a choice of shapes.
var schemas = []string{
	`{type: object, required: [a], default: {a: [1]}, example: text, additionalProperties: false, properties: {
		a: {type: array, maxItems: 0, items: {type: number, minimum: -1.5, maximum: 0, enum: [1, two, {}]}},
		b: {additionalProperties: {type: string, nullable: true}, x-kubernetes-preserve-unknown-fields: false}}}`,
	`{items: [{type: string}, {x-kubernetes-int-or-string: true}], additionalItems: true, not: {pattern: a},
		anyOf: [{multipleOf: 2}, {}], dependencies: {a: [b], c: {type: object}}, $ref: "", $schema: a,
		x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a],
		x-kubernetes-validations: [{rule: "true", reason: FieldValueForbidden, optionalOldSelf: false}]}`,
}

func someTexts(c randfill.Continue) []string {
	return oneOf(c, []string{}, []string{""}, []string{"a", c.String(12)})
}

func oneOf[T any](c randfill.Continue, choices ...T) T {
	return choices[c.Intn(len(choices))]
}
