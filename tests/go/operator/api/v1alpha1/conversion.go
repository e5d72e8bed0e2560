package v1alpha1

import (
	"sigs.k8s.io/controller-runtime/pkg/conversion"

	v1 "example.com/clients/operator/api/v1"
)

// ConvertTo fills a v1 App from this one.
func (app *App) ConvertTo(hub conversion.Hub) error {
	to := hub.(*v1.App)
	to.ObjectMeta = app.ObjectMeta
	to.Spec = v1.AppSpec{Replicas: app.Spec.Size, Image: app.Spec.Container, Tier: app.Spec.Class}
	to.Status = app.Status
	return nil
}

// ConvertFrom fills this App from a v1 one.
func (app *App) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*v1.App)
	app.ObjectMeta = from.ObjectMeta
	app.Spec = AppSpec{Size: from.Spec.Replicas, Container: from.Spec.Image, Class: from.Spec.Tier}
	app.Status = from.Status
	return nil
}
