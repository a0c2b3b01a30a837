//go:build !linux

package build

import "errors"

// execFenced needs Linux's namespaces.
func execFenced(_, _ []string) error { return errors.ErrUnsupported }
