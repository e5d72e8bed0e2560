// Package v1 is the version of App that is stored, and that the operator works with.
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this version of the API.
var GroupVersion = schema.GroupVersion{Group: "demo.example.com", Version: "v1"}

// Ready is the condition that holds once every replica of the current spec is ready.
const Ready = "Ready"

// App runs copies of one image.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AppSpec   `json:"spec"`
	Status AppStatus `json:"status,omitzero"`
}

// AppSpec is what the user asks for.
type AppSpec struct {
	// Replicas is a pointer, so that the defaulting webhook can tell unset from zero.
	Replicas *int32 `json:"replicas,omitempty"`
	Image    string `json:"image"`
	// Tier cannot be changed. A rule in the CRD sees to that.
	Tier string `json:"tier,omitempty"`
}

// AppStatus is what the operator last saw.
type AppStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Replicas           int32              `json:"replicas,omitempty"`
	ReadyReplicas      int32              `json:"readyReplicas,omitempty"`
	Selector           string             `json:"selector,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

// AppList is a list of Apps.
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []App `json:"items"`
}

// Hub marks this as the version that the others convert to and from.
func (*App) Hub() {}

// AddToScheme registers this version's kinds.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(GroupVersion, &App{}, &AppList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
}
