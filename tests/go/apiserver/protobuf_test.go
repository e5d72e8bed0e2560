// Protobuf bodies that are not a whole object to create: options, subresources, and bodies that are wrong.

package apiserver_test

import (
	"bytes"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"example.com/clients/internal/suite"
)

func encode(t *testing.T, contentType string, value runtime.Object) []byte {
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), contentType)
	body, err := runtime.Encode(format.Serializer, value)
	suite.Must(t, err)

	return body
}

func (ns namespace) web() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: string(ns), Name: "web"}
}

func TestProtobufDeleteOptions(t *testing.T) {
	ns := newNamespace(t)
	path := createPod(t, ns, "node-1")
	pod := &corev1.Pod{ObjectMeta: ns.web()}
	stored := get(t, path)

	for _, wrong := range []client.Preconditions{{UID: new(types.UID("other"))}, {ResourceVersion: new("1")}} {
		suite.Equal(t, "a conflict", apierrors.IsConflict(cluster.Delete(t.Context(), pod, wrong)), true)
	}
	suite.Must(t, cluster.Delete(t.Context(), pod, client.DryRunAll, client.GracePeriodSeconds(0)))
	get(t, path).is(200, `{metadata: {deletionTimestamp: null}}`)

	// A grace period of 0 must not be taken for one that is unset.
	right := client.Preconditions{UID: new(types.UID(stored.text("metadata.uid")))}
	suite.Must(t, cluster.Delete(t.Context(), pod, right, client.GracePeriodSeconds(0)))
	get(t, path).is(404, `{}`)

	post(t, ns.core("configmaps"), configMap).is(201, `{}`)
	events := watchFromNow(t, ns.core("configmaps"))
	owner := &corev1.ConfigMap{ObjectMeta: ns.web()}
	suite.Must(t, cluster.Delete(t.Context(), owner, client.PropagationPolicy("Orphan")))
	events.next("MODIFIED", `{metadata: {finalizers: [orphan], deletionTimestamp: SET}}`)

	createPod(t, ns, "node-1")
	suite.Must(t, cluster.DeleteAllOf(t.Context(), pod, client.InNamespace(ns), client.GracePeriodSeconds(0)))
	get(t, path).is(404, `{}`)
}

func TestProtobufSubresourcesOfAPod(t *testing.T) {
	ns := newNamespace(t)
	path := createPod(t, ns, "")
	pod := &corev1.Pod{ObjectMeta: ns.web()}

	toNode := &corev1.Binding{ObjectMeta: ns.web(), Target: corev1.ObjectReference{Name: "node-1"}}
	suite.Must(t, cluster.SubResource("binding").Create(t.Context(), pod, toNode))
	get(t, path).is(200, `{spec: {nodeName: node-1}, status: {conditions: [{type: PodScheduled, status: "True"}]}}`)

	suite.Must(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	pod.Status.Phase = corev1.PodRunning
	pod.Spec.Containers[0].Image = "ignored"
	suite.Must(t, cluster.Status().Update(t.Context(), pod))
	get(t, path).is(200, `{status: {phase: Running}, spec: {containers: [{image: "web:1"}]}}`)

	evict := &policyv1.Eviction{ObjectMeta: ns.web(), DeleteOptions: metav1.NewDeleteOptions(7)}
	suite.Must(t, cluster.SubResource("eviction").Create(t.Context(), pod, evict))
	get(t, path).is(200, `{metadata: {deletionGracePeriodSeconds: 7}}`)
}

func TestProtobufScale(t *testing.T) {
	ns := newNamespace(t)
	post(t, ns.in("apps/v1", "deployments"), deployment).is(201, `{}`)

	for _, replicas := range []int32{3, 0} {
		scale := &autoscalingv1.Scale{ObjectMeta: ns.web(), Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
		web := &appsv1.Deployment{ObjectMeta: ns.web()}
		suite.Must(t, cluster.SubResource("scale").Update(t.Context(), web, client.WithSubResourceBody(scale)))

		suite.Equal(t, "selector", scale.Status.Selector, "app=web")
		get(t, ns.in("apps/v1", "deployments/web")).is(200, `{spec: {replicas: `+show(replicas)+`}}`)
	}
}

func TestProtobufTokenRequest(t *testing.T) {
	ns := newNamespace(t)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: string(ns), Name: "default"}}
	spec := authenticationv1.TokenRequestSpec{Audiences: []string{"vault"}, ExpirationSeconds: new(int64(900))}
	request := &authenticationv1.TokenRequest{Spec: spec}

	suite.Must(t, cluster.SubResource("token").Create(t.Context(), account, request))
	suite.Equal(t, "spec", request.Spec, spec)
	suite.Equal(t, "there is a token", request.Status.Token != "", true)
}

func TestProtobufThatIsWrong(t *testing.T) {
	ns := newNamespace(t)
	typed := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }
	good := encode(t, protobufType, &corev1.ConfigMap{TypeMeta: typed("ConfigMap"), ObjectMeta: ns.web()})
	holding := func(raw string) []byte {
		kind := runtime.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
		return encode(t, protobufType, &runtime.Unknown{TypeMeta: kind, Raw: []byte(raw)})
	}

	bodies := map[string][]byte{
		"empty":               {},
		"only the prefix":     good[:4],
		"no prefix":           good[4:],
		"cut short":           good[:len(good)/2],
		"JSON":                toJSON(configMap),
		"another kind":        encode(t, protobufType, &corev1.Secret{TypeMeta: typed("Secret"), ObjectMeta: ns.web()}),
		"length past the end": holding("\x0a\x7f"),
		"wrong wire type":     holding("\x08\x01"),
		"endless number":      holding("\x20" + string(bytes.Repeat([]byte{0xff}, 11))),
	}
	for name, body := range bodies {
		t.Run(name, func(t *testing.T) {
			send(t, admin, "POST", ns.core("configmaps"), protobufType, body).isRefused(400, "BadRequest", "")
		})
	}

	tooLarge := holding(string(make([]byte, 3<<20+1)))
	send(t, admin, "POST", ns.core("configmaps"), protobufType, tooLarge).isRefused(413, "RequestEntityTooLarge", "")

	// A newer client's field, here number 1000, is skipped.
	fromNewerClient := holding("\x0a\x05\x0a\x03web\xc0\x3e\x01")
	send(t, admin, "POST", ns.core("configmaps"), protobufType, fromNewerClient).is(201, configMap)
}

// A custom resource has no protobuf form, but the options for its deletion do.
func TestProtobufDeleteOptionsForACustomResource(t *testing.T) {
	t.Parallel()
	ns := newNamespace(t)
	web := installWidgets(t, ns, oneVersion(`{type: object}`)) + "/web"
	stored := applyWidget(t, ns, "v1", "web", "").is(201, `{}`)
	removeIfUID := func(uid string) answer {
		options := metav1.NewPreconditionDeleteOptions(uid)
		options.TypeMeta = metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "DeleteOptions"}

		return send(t, admin, "DELETE", web, protobufType, encode(t, protobufType, options))
	}

	removeIfUID("other").isRefused(409, "Conflict", "UID in the precondition (other)")
	removeIfUID(stored.text("metadata.uid")).is(200, `{}`)
	get(t, web).is(404, `{}`)
}
