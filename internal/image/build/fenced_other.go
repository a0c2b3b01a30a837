//go:build !linux

package build

import "errors"

// ExecFenced needs Linux's namespaces.
func ExecFenced(_, _ []string) error { return errors.ErrUnsupported }
