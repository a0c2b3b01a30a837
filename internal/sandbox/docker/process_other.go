//go:build !linux && !darwin

package docker

// On other systems no run can tell whether another is alive, and only expiry clears up.

func machineID() string { return "" }

func pidSpace() string { return "" }

func processStart(int) (start string, zombie bool) { return "", false }
