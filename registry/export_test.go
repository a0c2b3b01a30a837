package registry

// NewTransport lets a test trust its own certificate on the default transport.
var NewTransport = newTransport
