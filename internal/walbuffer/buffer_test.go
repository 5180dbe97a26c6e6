package walbuffer

import (
	"bytes"
	"math/rand/v2"
	"testing"

	codes "modernc.org/sqlite/lib"
)

// file is a file in memory that counts the writes to it.
type file struct {
	data   [4096]byte
	writes int
}

func (f *file) write(data []byte, offset int64) int32 {
	copy(f.data[offset:], data)
	f.writes++
	return codes.SQLITE_OK
}

func TestAnyWritesLeaveTheSameFileAsWithoutABuffer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		var direct, buffered file
		b, offset := buffer{data: make([]byte, 0, 100)}, 0
		for n := range 30 {
			if random.IntN(4) == 0 {
				offset = random.IntN(400)
			}
			data := bytes.Repeat([]byte{byte(n + 1)}, 1+random.IntN(120))
			direct.write(data, int64(offset))
			b.add(data, int64(offset), buffered.write)
			offset += len(data)
		}
		b.flush(buffered.write)
		if buffered.data != direct.data {
			t.Fatalf("round %d: the files differ", round)
		}
	}
}

func TestConsecutiveWritesAreJoined(t *testing.T) {
	var f file
	b := buffer{data: make([]byte, 0, 100)}
	for offset := int64(500); offset < 800; offset += 10 {
		b.add(make([]byte, 10), offset, f.write)
	}
	b.flush(f.write)
	if f.writes != 3 {
		t.Errorf("300 bytes took %d writes", f.writes)
	}
}

func TestAFailedWriteIsReportedOnce(t *testing.T) {
	full := func([]byte, int64) int32 { return codes.SQLITE_FULL }
	for name, trigger := range map[string]func(*buffer) int32{
		"a flush":           func(b *buffer) int32 { return b.flush(full) },
		"a write elsewhere": func(b *buffer) int32 { return b.add([]byte("b"), 50, full) },
		"a full buffer":     func(b *buffer) int32 { return b.add(make([]byte, 100), 1, full) },
	} {
		b := &buffer{data: make([]byte, 0, 100)}
		b.add([]byte("a"), 0, full)
		if first, second := trigger(b), b.flush(full); first != codes.SQLITE_FULL || second != codes.SQLITE_OK {
			t.Errorf("%s: the codes are %d and %d", name, first, second)
		}
	}
}
