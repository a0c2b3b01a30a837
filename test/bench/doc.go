// Package bench measures the built binary, which GYM_BINARY names. `make bench` runs it.
package bench
