// Truth: the first call in work always reaches Fast.Step, and the second Other.Step.
package main

type Stepper interface{ Step(int) int }
type Fast struct{}
type Other struct{}

func (*Fast) Step(x int) int {
	for i := 0; i < 40; i++ {
		x = x*31 + i
	}
	return x
}

func (*Other) Step(x int) int {
	for i := 0; i < 40; i++ {
		x = x*17 ^ i
	}
	return x
}

//go:noinline
func work(first, second Stepper, x int) int {
	x = first.Step(x)
	x = second.Step(x)
	return x
}

func main() {
	x := 0
	for i := 0; i < 8000000; i++ {
		x = work(&Fast{}, &Other{}, x)
	}
	println(x)
}
