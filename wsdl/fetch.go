package wsdl

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// fetched is a document's bytes, inflated.
type fetched struct {
	location *url.URL // after redirects
	data     []byte
	charset  string
}

// charsetParameter is more lenient than mime.ParseMediaType, as servers require.
var charsetParameter = regexp.MustCompile(`(?i);\s*charset\s*=\s*["']?([^\s"';,]+)`)

func (l *loader) fetch(ctx context.Context, location *url.URL) (fetched, error) {
	if err := ctx.Err(); err != nil {
		return fetched{}, err
	}
	get := l.fetchURL
	if location.Scheme == "file" {
		get = l.fetchFile
	}
	got, err := get(ctx, location)
	if err != nil {
		return fetched{}, err
	}
	if bytes.HasPrefix(got.data, []byte{0x1f, 0x8b}) {
		inflater, err := gzip.NewReader(bytes.NewReader(got.data))
		if err == nil {
			got.data, err = l.read(inflater)
		}
		if err != nil {
			return fetched{}, fmt.Errorf("inflating it: %w", err)
		}
	}
	l.size += int64(len(got.data))
	return got, nil
}

func (l *loader) read(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, l.MaxSize-l.size))
	if err != nil {
		return nil, err
	}
	switch more, err := io.CopyN(io.Discard, r, 1); {
	case more > 0:
		return nil, fmt.Errorf("the contract's documents are larger than %d bytes together", l.MaxSize)
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return data, nil
}

func (l *loader) fetchFile(_ context.Context, location *url.URL) (fetched, error) {
	path := localPath(location)
	// Opening a pipe would block.
	info, err := os.Stat(path)
	if err != nil {
		return fetched{}, withoutPath(err)
	}
	if !info.Mode().IsRegular() {
		return fetched{}, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return fetched{}, withoutPath(err)
	}
	defer func() { _ = file.Close() }()
	data, err := l.read(file)
	return fetched{location: location, data: data}, err
}

func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

func localPath(u *url.URL) string {
	path := u.Path
	if u.RawQuery != "" { // wget saves Service?xsd=1 under that name
		path += "?" + u.RawQuery
	}
	if rest := strings.TrimPrefix(path, "/"); filepath.VolumeName(rest) != "" {
		path = rest
	}
	return filepath.FromSlash(path)
}

func (l *loader) fetchURL(ctx context.Context, location *url.URL) (fetched, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return fetched{}, err
	}
	req.Header.Set("Accept", "text/xml, application/xml, */*;q=0.5")
	resp, err := l.Client.Do(req)
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // the caller names the URL
	}
	if err != nil {
		return fetched{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return fetched{}, fmt.Errorf("the server answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	got := fetched{location: location}
	if resp.Request != nil {
		got.location = resp.Request.URL
	}
	// A caller's client may know the file scheme.
	if got.location.Scheme != "http" && got.location.Scheme != "https" {
		return fetched{}, errors.New("it redirects to something other than an http or https URL")
	}
	if m := charsetParameter.FindStringSubmatch(resp.Header.Get("Content-Type")); m != nil {
		got.charset = m[1]
	}
	got.data, err = l.read(resp.Body)
	return got, err
}
