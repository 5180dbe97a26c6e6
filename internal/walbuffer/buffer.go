// Package walbuffer joins the writes that one commit makes to SQLite's write-ahead log. SQLite makes two
// system calls for each page, which together take longer than the sync that follows them.
//
// The package is a VFS shim: a layer over SQLite's own file access (https://sqlite.org/vfs.html). It holds
// bytes back only during a commit, and writes them before that commit's sync. SQLite shows a commit to
// readers only after that sync, so the connection must have synchronous=FULL.
package walbuffer

import codes "modernc.org/sqlite/lib"

// bufferSize is the largest write that SQLite's own VFS expects.
const bufferSize = 64 << 10

// buffer holds consecutive bytes of a file that have not been written yet. Its methods return SQLite's result codes.
type buffer struct {
	data   []byte
	offset int64
}

// A writeFunc writes to the file.
type writeFunc func(data []byte, offset int64) int32

// add takes bytes for an offset. It first writes what it holds if they do not follow that, or do not fit.
func (b *buffer) add(data []byte, offset int64, write writeFunc) int32 {
	if offset != b.offset+int64(len(b.data)) || len(b.data)+len(data) > cap(b.data) {
		if code := b.flush(write); code != codes.SQLITE_OK {
			return code
		}
		b.offset = offset
	}
	if len(data) > cap(b.data) {
		return write(data, offset)
	}
	b.data = append(b.data, data...)
	return codes.SQLITE_OK
}

// flush writes what the buffer holds. The buffer is empty even after a failure, which fails the commit: a
// smaller commit must then be able to use the room that is left on the disk.
func (b *buffer) flush(write writeFunc) int32 {
	data := b.data
	if len(data) == 0 {
		return codes.SQLITE_OK
	}
	b.data = data[:0]
	return write(data, b.offset)
}
