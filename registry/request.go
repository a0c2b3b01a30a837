package registry

import (
	"errors"
	"io"
	"net/http"
)

// Do sends a request that is safe to repeat to a server that is no registry, such as Harbor's hub. It has a
// registry's throttle, retries and timeouts, and none of the logins or mirrors. read gets each answer that is
// no outage. If the body breaks off and read returns that error, wrapped or not, the request may be sent again.
func (c *Client) Do(request *http.Request, read func(*http.Response) error) error {
	s := &session{host: c.hostAt(request.URL.Scheme, request.URL.Host)}
	return s.host.throttle.run(request.Context(), true, func() error {
		response, err := s.send(request, "")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		response.Body = retriedBody{response.Body}
		return read(response)
	})
}

// retriedBody turns the errors of a body that breaks off into failures.
type retriedBody struct{ io.ReadCloser }

func (b retriedBody) Read(buffer []byte) (int, error) {
	count, err := b.ReadCloser.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		return count, networkFailure(err)
	}
	return count, err
}
