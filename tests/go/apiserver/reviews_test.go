// Access reviews, and the tokens of ServiceAccounts. Nothing here depends on a right being refused.

package apiserver_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"example.com/clients/internal/suite"
)

const (
	authorization = "/apis/authorization.k8s.io/v1/"
	tokenReviews  = "/apis/authentication.k8s.io/v1/tokenreviews"
	selfReviews   = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
)

func TestAccessReviews(t *testing.T) {
	ns := newNamespace(t)
	local := ns.in("authorization.k8s.io/v1", "localsubjectaccessreviews")
	action := `resourceAttributes: {namespace: ` + string(ns) + `, verb: delete, resource: pods}`
	master := `user: ada, groups: ["system:masters"], `

	for _, c := range []struct{ path, kind, spec string }{
		{authorization + "selfsubjectaccessreviews", "SelfSubjectAccessReview", action},
		{authorization + "selfsubjectaccessreviews", "SelfSubjectAccessReview",
			`nonResourceAttributes: {path: /metrics, verb: get}`},
		{authorization + "subjectaccessreviews", "SubjectAccessReview", master + action},
		{local, "LocalSubjectAccessReview", master + action},
	} {
		post(t, c.path, `{spec: {`+c.spec+`}}`).
			is(201, `{kind: `+c.kind+`, spec: {`+c.spec+`}, status: {allowed: true}}`)
		get(t, c.path).isRefused(405, "MethodNotAllowed", "")
	}

	post(t, authorization+"selfsubjectaccessreviews", `{spec: {}}`).
		isInvalid("FieldValueInvalid", "spec.resourceAttributes", "exactly one of")
	post(t, authorization+"subjectaccessreviews", `{spec: {`+action+`}}`).
		isInvalid("FieldValueInvalid", "spec.user", "at least one of user or group")
	post(t, local, `{spec: {`+master+`resourceAttributes: {namespace: other}}}`).
		isInvalid("FieldValueInvalid", "spec.resourceAttributes.namespace", "must match metadata.namespace")
}

func TestTheAdministratorReviewsItself(t *testing.T) {
	user := post(t, selfReviews, `{}`).is(201, `{kind: SelfSubjectReview, status: {userInfo: {username: SET}}}`)
	expectAmong(t, user.body, `"system:masters"`)
	expectAmong(t, user.body, `"system:authenticated"`)

	rules := post(t, authorization+"selfsubjectrulesreviews", `{spec: {namespace: default}}`).
		is(201, `{status: {incomplete: false}}`)
	expectAmong(t, rules.body, `{"apiGroups":["*"],"resources":["*"],"verbs":["*"]}`)
	expectAmong(t, rules.body, `{"nonResourceURLs":["*"],"verbs":["*"]}`)

	post(t, authorization+"selfsubjectrulesreviews", `{spec: {}}`).isRefused(400, "BadRequest", "no namespace")
}

// expectAmong looks for one item of a list whose other items depend on how the cluster was set up.
func expectAmong(t *testing.T, body object, item string) {
	t.Helper()

	if !strings.Contains(show(body["status"]), item) {
		t.Fatalf("%s is not in %s", item, show(body))
	}
}

// issueToken returns a token of the account named default, and the pattern of the user that it stands for.
func issueToken(t *testing.T, ns namespace, spec string) (token, user string) {
	t.Helper()

	uid := get(t, ns.core("serviceaccounts/default")).text("metadata.uid")
	user = `{username: "system:serviceaccount:` + string(ns) + `:default", uid: "` + uid + `",
		groups: ["system:serviceaccounts", "system:serviceaccounts:` + string(ns) + `", "system:authenticated"]}`

	issued := post(t, ns.core("serviceaccounts/default/token"), `{spec: `+spec+`}`).is(201, `{}`)

	return issued.text("status.token"), user
}

func TestTokenRequests(t *testing.T) {
	ns := newNamespace(t)
	path := ns.core("serviceaccounts/default/token")

	issued := post(t, path, `{}`).is(201, `{kind: TokenRequest, spec: {expirationSeconds: 3600, audiences: [SET]}}`)
	expires, err := time.Parse(time.RFC3339, issued.text("status.expirationTimestamp"))
	suite.Must(t, err)
	suite.Equal(t, "lifetime", time.Until(expires).Round(time.Minute), time.Hour)

	// Clients read the claims of the token, which is a JWT, to learn when to renew it.
	parts := strings.Split(issued.text("status.token"), ".")
	suite.Equal(t, "parts of the token", len(parts), 3)
	claims, err := base64.RawURLEncoding.DecodeString(parts[1])
	suite.Must(t, err)
	expect(t, "claims", parse(string(claims)), `{sub: "system:serviceaccount:`+string(ns)+`:default",
		exp: `+show(expires.Unix())+`, kubernetes.io: {namespace: `+string(ns)+`, serviceaccount: {name: default}}}`)

	post(t, path, `{spec: {expirationSeconds: 60}}`).
		isInvalid("FieldValueInvalid", "spec.expirationSeconds", "10 minutes")
	post(t, ns.core("serviceaccounts/missing/token"), `{}`).
		isRefused(404, "NotFound", `serviceaccounts "missing" not found`)
}

func TestTokenReviews(t *testing.T) {
	const refused = `{status: {authenticated: null, error: SET, user: {username: null}}}`
	ns := newNamespace(t)
	token, user := issueToken(t, ns, `{}`)
	forVault, _ := issueToken(t, ns, `{audiences: [vault]}`)

	post(t, tokenReviews, `{spec: {token: `+token+`}}`).is(201, `{status: {authenticated: true, user: `+user+`}}`)
	post(t, tokenReviews, `{spec: {token: `+forVault+`, audiences: [other, vault]}}`).
		is(201, `{status: {authenticated: true, audiences: [vault]}}`)

	post(t, tokenReviews, `{spec: {token: `+forVault+`}}`).is(201, refused)
	post(t, tokenReviews, `{spec: {token: nonsense}}`).is(201, refused)
	post(t, tokenReviews, `{spec: {}}`).isRefused(400, "BadRequest", "token is required")
}

func TestATokenLetsAClientIn(t *testing.T) {
	whoAmI := func(token string) answer {
		withToken := rest.AnonymousClientConfig(config)
		withToken.BearerToken = token
		sender, err := rest.HTTPClientFor(withToken)
		suite.Must(t, err)

		return send(t, sender, http.MethodPost, selfReviews, jsonType, []byte(`{}`))
	}
	token, user := issueToken(t, newNamespace(t), `{}`)

	whoAmI(token).is(201, `{status: {userInfo: `+user+`}}`)
	whoAmI("nonsense").isRefused(401, "Unauthorized", "Unauthorized")
}
