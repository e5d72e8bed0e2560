// Package v1alpha1 is the older version of App. Every field of its spec has another name than in v1, so an object
// that missed conversion is plain to see.
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "example.com/clients/operator/api/v1"
)

// GroupVersion names this version of the API.
var GroupVersion = schema.GroupVersion{Group: v1.GroupVersion.Group, Version: "v1alpha1"}

// App runs copies of one image.
type App struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   AppSpec      `json:"spec"`
	Status v1.AppStatus `json:"status,omitzero"`
}

// AppSpec is what the user asks for.
type AppSpec struct {
	Size      *int32 `json:"size,omitempty"`
	Container string `json:"container"`
	Class     string `json:"class,omitempty"`
}

// AppList is a list of Apps.
type AppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []App `json:"items"`
}

// AddToScheme registers this version's kinds.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(GroupVersion, &App{}, &AppList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
}
