package main

import (
	"reflect"
	"testing"

	"go.yaml.in/yaml/v2"
)

type ruleFile struct {
	Groups []struct {
		Name  string
		Rules []struct {
			Record, Alert, Expr, For string
			KeepFiringFor            string `yaml:"keep_firing_for"`
			Labels, Annotations      map[string]string
		}
	}
}

func TestAPrometheusRuleHoldsTheSameRulesEachWithWhatToDo(t *testing.T) {
	var file ruleFile
	var object struct {
		APIVersion string `yaml:"apiVersion"`
		Kind       string
		Metadata   struct {
			Name   string
			Labels map[string]string
		}
		Spec ruleFile
	}
	if err := yaml.UnmarshalStrict([]byte(expectCommand(t, "rules", 0)), &file); err != nil {
		t.Fatal(err)
	}
	if err := yaml.UnmarshalStrict([]byte(expectCommand(t, "rules --kubernetes --label app.kubernetes.io/part-of=no,x=a:#b", 0)), &object); err != nil {
		t.Fatal(err)
	}
	labels := map[string]string{"app.kubernetes.io/part-of": "no", "x": "a:#b"}
	if object.Kind != "PrometheusRule" || !reflect.DeepEqual(object.Metadata.Labels, labels) || !reflect.DeepEqual(object.Spec, file) {
		t.Errorf("the object is %+v", object)
	}
	for _, rule := range file.Groups[0].Rules {
		if a := rule.Annotations; rule.Alert != "" && (a["summary"] == "" || a["action"] == "" || len(a["description"]) <= len(a["action"])) {
			t.Errorf("%s has only %v", rule.Alert, a)
		}
	}
	expectCommand(t, "rules --label a=b", 2, "--kubernetes")
}
