package spool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

func TestReadKeepsBytesAndLimit(t *testing.T) {
	dir := t.TempDir()
	b := NewBudget(dir, 1<<20)
	for _, size := range []int64{0, 1, 2047, 2048, Small, Small + 1, Small + 2, 3 << 20} {
		want := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		for _, length := range []int64{size, -1} {
			got, share, err := b.Read(t.Context(), Body{Reader: iotest.HalfReader(bytes.NewReader(want)), Length: length, Max: size})
			if err != nil || !bytes.Equal(got, want) {
				t.Errorf("%d bytes, length %d: got %d, %v", size, length, len(got), err)
			}
			share.Release()
			share.Release()
			if _, _, err = b.Read(t.Context(), Body{Reader: bytes.NewReader(want), Length: length, Max: size - 1}); size > 0 && !errors.Is(err, ErrTooLarge) {
				t.Errorf("%d bytes, length %d, over the limit: %v", size, length, err)
			}
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("files left: %v", left)
	}
}

func TestLargeBodiesWaitTheirTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(t.TempDir(), 1<<20)
		read := func(r io.Reader) <-chan *Share {
			done := make(chan *Share, 1)
			go func() {
				_, share, _ := b.Read(context.Background(), Body{Reader: r, Length: -1, Max: 1 << 30})
				done <- share
			}()
			synctest.Wait()
			return done
		}
		large := make([]byte, 600<<10)
		stalled, writer := io.Pipe()
		defer func() { _ = writer.CloseWithError(io.ErrUnexpectedEOF) }()
		read(io.MultiReader(bytes.NewReader(large), stalled))

		first, second, small := read(bytes.NewReader(large)), read(bytes.NewReader(large)), read(bytes.NewReader(large[:Small]))
		if len(first) != 1 || len(second) != 0 || len(small) != 1 {
			t.Fatalf("done: first %d, second %d, small %d; want only the second to wait", len(first), len(second), len(small))
		}
		(<-first).Release()
		(<-second).Release()
	})
}

func TestMissingFolderIsADiskError(t *testing.T) {
	b := NewBudget(t.TempDir()+"/missing", 1<<20)
	if _, _, err := b.Read(t.Context(), Body{Reader: bytes.NewReader(make([]byte, 2*Small)), Length: -1, Max: 1 << 20}); !errors.Is(err, ErrDisk) {
		t.Errorf("Read: %v", err)
	}
}
