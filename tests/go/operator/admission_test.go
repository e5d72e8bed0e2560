package operator_test

import (
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/clients/internal/suite"
)

func TestTheWebhookAndTheSchemaFillInDefaults(t *testing.T) {
	web := deployedApp(t)
	suite.Equal(t, "replicas", web.Spec.Replicas, new(int32(1)))
	suite.Equal(t, "tier", web.Spec.Tier, "standard")

	suite.Must(t, cluster.Patch(t.Context(), web, mergePatch(`{"spec": {"replicas": 3}}`)))
	suite.Must(t, cluster.Patch(t.Context(), web, mergePatch(`{"spec": {"replicas": null}}`)))
	suite.Equal(t, "replicas after their removal", web.Spec.Replicas, new(int32(1)))
}

func TestTheWebhookRefusesAnImageWithoutATag(t *testing.T) {
	const denial = `admission webhook "validate.demo.example.com" denied the request: the image needs a tag`

	bad := newApp(newNamespace(t), "web")
	expectRefusal(t, cluster.Create(t.Context(), bad), apierrors.IsForbidden, denial)
	suite.Equal(t, "nothing is stored", isGone(bad), true)

	web := deployedApp(t)
	web.Spec.Image = "web"
	expectRefusal(t, cluster.Update(t.Context(), web), apierrors.IsForbidden, denial)
}

func TestTheWebhookWarnsOfTheTagLatest(t *testing.T) {
	var warnings strings.Builder
	config := rest.CopyConfig(environment.Config)
	config.WarningHandler = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{})
	listener, err := client.New(config, client.Options{Scheme: environment.Scheme})
	suite.Must(t, err)

	suite.Must(t, listener.Create(t.Context(), newApp(newNamespace(t), "web:latest")))
	suite.Equal(t, "warnings", warnings.String(), "Warning: the tag latest may change\n")
}

func TestARuleHoldsOnCreateAndOnScale(t *testing.T) {
	web := newApp(newNamespace(t), "web:1")
	web.Spec.Tier = "gold"
	expectRefusal(t, cluster.Create(t.Context(), web), apierrors.IsInvalid, "the gold tier needs at least 2 replicas")

	web.Spec.Replicas = new(int32(2))
	suite.Must(t, cluster.Create(t.Context(), web))

	err := cluster.SubResource("scale").Patch(t.Context(), web, mergePatch(`{"spec": {"replicas": 1}}`))
	expectRefusal(t, err, apierrors.IsInvalid, "the gold tier needs at least 2 replicas")
}

func TestATransitionRuleKeepsTheTier(t *testing.T) {
	err := cluster.Patch(t.Context(), deployedApp(t), mergePatch(`{"spec": {"tier": "gold", "replicas": 2}}`))

	// Where the value would stand, kube-apiserver names the field's type.
	expectRefusal(t, err, apierrors.IsInvalid, `spec.tier: Invalid value: "string": the tier cannot be changed`)
}
