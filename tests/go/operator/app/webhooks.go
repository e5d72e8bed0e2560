package app

import (
	"context"
	"errors"
	"strings"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	v1 "example.com/clients/operator/api/v1"
)

const defaultReplicas int32 = 1

// addWebhooks serves defaulting and validation. The builder adds conversion, because the scheme has two versions.
func addWebhooks(manager ctrl.Manager) error {
	return ctrl.NewWebhookManagedBy(manager, &v1.App{}).
		WithDefaulter(defaulter{}).
		WithValidator(validator{}).
		Complete()
}

type defaulter struct{}

func (defaulter) Default(_ context.Context, app *v1.App) error {
	if app.Spec.Replicas == nil {
		app.Spec.Replicas = new(defaultReplicas)
	}
	return nil
}

type validator struct{}

func (validator) ValidateCreate(_ context.Context, app *v1.App) (admission.Warnings, error) {
	return checkImage(app.Spec.Image)
}

func (validator) ValidateUpdate(_ context.Context, _, app *v1.App) (admission.Warnings, error) {
	return checkImage(app.Spec.Image)
}

func (validator) ValidateDelete(context.Context, *v1.App) (admission.Warnings, error) {
	return nil, nil
}

func checkImage(image string) (admission.Warnings, error) {
	if !strings.Contains(image, ":") {
		return nil, errors.New("the image needs a tag")
	}

	if strings.HasSuffix(image, ":latest") {
		return admission.Warnings{"the tag latest may change"}, nil
	}

	return nil, nil
}
