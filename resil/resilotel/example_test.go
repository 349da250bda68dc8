package resilotel_test

import (
	"fmt"

	"github.com/resiltop/resiltop/resil"
	"github.com/resiltop/resiltop/resil/resilotel"
)

func ExampleHook() {
	reg := resil.NewRegistry("orders", resil.WithHook(resilotel.Hook))
	fmt.Println(reg.Caller())
	// Output: orders
}
