// HorizontalPodAutoscaler is one object behind two versions with different fields.

package apiserver_test

import (
	"testing"
)

const (
	cpu       = `{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}`
	memory    = `{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}`
	cpuMetric = `metrics: [` + cpu + `]`
)

func autoscaler(spec string) string {
	return `{metadata: {name: web}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
		maxReplicas: 5, ` + spec + `}}`
}

func autoscalerPaths(ns namespace) (v1, v2 string) {
	return ns.in("autoscaling/v1", "horizontalpodautoscalers"), ns.in("autoscaling/v2", "horizontalpodautoscalers")
}

func TestAnAutoscalerWrittenInV1(t *testing.T) {
	v1, v2 := autoscalerPaths(newNamespace(t))
	events := watchFromNow(t, v2)

	post(t, v1, autoscaler(`targetCPUUtilizationPercentage: 60`)).
		is(201, `{apiVersion: autoscaling/v1,
			spec: {minReplicas: 1, targetCPUUtilizationPercentage: 60, metrics: null}}`)
	events.next("ADDED", `{apiVersion: autoscaling/v2, spec: {targetCPUUtilizationPercentage: null, `+cpuMetric+`}}`)
	post(t, v2, autoscaler(cpuMetric)).isRefused(409, "AlreadyExists", "")

	patch(t, v1+"/web/status", `{status: {currentReplicas: 2, currentCPUUtilizationPercentage: 70}}`).is(200, `{}`)
	get(t, v2+"/web").is(200, `{status: {currentReplicas: 2,
		currentMetrics: [{type: Resource, resource: {name: cpu, current: {averageUtilization: 70}}}]}}`)

	patch(t, v1+"/web", `{spec: {minReplicas: 9}}`).isInvalid("FieldValueInvalid", "spec.maxReplicas", "minReplicas")

	remove(t, v1+"/web").is(200, `{}`)
	get(t, v2+"/web").is(404, `{}`)
}

func TestAnAutoscalerWrittenInV2(t *testing.T) {
	v1, v2 := autoscalerPaths(newNamespace(t))
	spec := `metrics: [` + memory + `, ` + cpu + `], behavior: {scaleDown: {stabilizationWindowSeconds: 30}}`
	events := watchFromNow(t, v1)

	// What v1 has no field for travels in annotations.
	post(t, v2, autoscaler(spec)).is(201, `{}`)
	inV1 := `{spec: {targetCPUUtilizationPercentage: 60, metrics: null, behavior: null}, metadata: {annotations:
		{autoscaling.alpha.kubernetes.io/metrics: SET, autoscaling.alpha.kubernetes.io/behavior: SET}}}`
	events.next("ADDED", inV1)
	get(t, v1).is(200, `{apiVersion: autoscaling/v1, items: [`+inV1+`]}`)

	old := get(t, v1+"/web").is(200, inV1).body
	old["spec"].(object)["maxReplicas"] = 7
	put(t, v1+"/web", show(old)).is(200, `{}`)
	get(t, v2+"/web").is(200, `{metadata: {annotations: null}, spec: {maxReplicas: 7, `+spec+`}}`)
}

func TestAnAutoscalerWithoutAMetricAimsAt80Percent(t *testing.T) {
	v1, v2 := autoscalerPaths(newNamespace(t))

	post(t, v2, autoscaler("")).
		is(201, `{spec: {metrics: [{resource: {name: cpu, target: {averageUtilization: 80}}}]}}`)
	get(t, v1+"/web").is(200, `{spec: {targetCPUUtilizationPercentage: 80}}`)
}
