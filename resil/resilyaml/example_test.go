package resilyaml_test

import (
	"fmt"
	"log"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilyaml"
)

func ExampleWatch() {
	const path = "testdata/policies.yaml"

	reg := resil.NewRegistry("orders")
	policies, err := resilyaml.Watch(reg, path)
	if err != nil {
		log.Fatal(err)
	}
	defer policies.Close()

	risk, err := policies.Guard("risk") // follows the file from now on
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(risk.Policy().Timeout, risk.Policy().Bulkhead.Size)
	// Output: 1.5s 40
}

func ExampleParse() {
	_, err := resilyaml.Parse("policies.yaml", []byte("guards:\n  risk:\n    bulkhead: {sise: 40}\n"))
	fmt.Println(err)
	// Output: policies.yaml:3: risk: unknown setting "bulkhead.sise"; did you mean "bulkhead.size"?
}
