package walbuffer

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"modernc.org/libc"
	sqlite "modernc.org/sqlite/lib"
)

// VFS is the shim for one connection that writes.
type VFS struct {
	// Name is the value for the connection's vfs parameter.
	Name string

	// address is that of c, and base is the address of SQLite's own VFS.
	address, base uintptr
	c             *tables
	// own has the methods that SQLite's own VFS gives a log.
	own sqlite.Tsqlite3_io_methods

	committing bool
	buffer     buffer
}

// tables is the part of a VFS that SQLite points to, and is therefore outside Go's heap.
type tables struct {
	vfs     sqlite.Tsqlite3_vfs
	methods sqlite.Tsqlite3_io_methods
	name    [40]byte
	data    [bufferSize]byte
}

// registered has each *VFS by its address.
var registered sync.Map

// Register returns a new VFS, which must be closed after its connection.
func Register() (*VFS, error) {
	tls := libc.NewTLS()
	defer tls.Close()
	v := &VFS{base: sqlite.Xsqlite3_vfs_find(tls, 0)}
	if v.base != 0 {
		v.address = libc.Xcalloc(tls, 1, libc.Tsize_t(unsafe.Sizeof(tables{})))
	}
	if v.address == 0 {
		return nil, errors.New("SQLite has no memory for a VFS")
	}
	v.Name, v.c = fmt.Sprintf("walbuffer-%x", v.address), at[tables](v.address)
	v.buffer.data = v.c.data[:0]
	copy(v.c.name[:], v.Name)
	v.c.vfs = copyOfVFS(tls, v.base)
	v.c.vfs.FzName, v.c.vfs.FxOpen = v.address+unsafe.Offsetof(v.c.name), pointerTo[openFunc](open)
	registered.Store(v.address, v)
	if code := sqlite.Xsqlite3_vfs_register(tls, v.address, 0); code != sqlite.SQLITE_OK {
		v.Close()
		return nil, fmt.Errorf("SQLite refuses a VFS with the code %d", code)
	}
	return v, nil
}

// copyOfVFS copies a registered VFS. It holds SQLite's main mutex, because a VFS has a link to the next
// one, which changes whenever another is registered or removed.
func copyOfVFS(tls *libc.TLS, address uintptr) sqlite.Tsqlite3_vfs {
	mutex := sqlite.Xsqlite3_mutex_alloc(tls, sqlite.SQLITE_MUTEX_STATIC_MAIN)
	sqlite.Xsqlite3_mutex_enter(tls, mutex)
	defer sqlite.Xsqlite3_mutex_leave(tls, mutex)
	return *at[sqlite.Tsqlite3_vfs](address)
}

// Close removes the VFS from SQLite.
func (v *VFS) Close() {
	tls := libc.NewTLS()
	defer tls.Close()
	sqlite.Xsqlite3_vfs_unregister(tls, v.address)
	registered.Delete(v.address)
	libc.Xfree(tls, v.address)
}

// Commit calls f, which runs the connection's COMMIT, and joins the writes to the log meanwhile.
func (v *VFS) Commit(f func() error) error {
	v.committing = true
	defer func() { v.committing, v.buffer.data = false, v.buffer.data[:0] }()
	err := f()
	if err == nil && len(v.buffer.data) > 0 {
		return errors.New("the commit did not sync the write-ahead log")
	}
	return err
}

// These are the signatures of xOpen, of xRead and xWrite, and of xSync.
type (
	openFunc     = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32
	transferFunc = func(tls *libc.TLS, file, data uintptr, size int32, offset int64) int32
	syncFunc     = func(tls *libc.TLS, file uintptr, flags int32) int32
)

// open has SQLite's own VFS open a file, and replaces three of its methods if it is the log. SQLite
// asks for the log's size, or truncates it, only before a commit's first write or after its sync.
func open(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32 {
	v := find(vfs)
	code := funcAt[openFunc](at[sqlite.Tsqlite3_vfs](v.base).FxOpen)(tls, v.base, name, file, flags, outFlags)
	if code != sqlite.SQLITE_OK || flags&sqlite.SQLITE_OPEN_WAL == 0 {
		return code
	}
	opened := at[sqlite.Tsqlite3_file](file)
	v.own = *at[sqlite.Tsqlite3_io_methods](opened.FpMethods)
	methods := v.own
	methods.FxRead, methods.FxWrite, methods.FxSync = pointerTo[transferFunc](readLog), pointerTo[transferFunc](writeLog), pointerTo[syncFunc](syncLog)
	v.c.methods, opened.FpMethods = methods, v.address+unsafe.Offsetof(v.c.methods)
	return code
}

func writeLog(tls *libc.TLS, file, data uintptr, size int32, offset int64) int32 {
	v := ownerOf(file)
	if !v.committing {
		return funcAt[transferFunc](v.own.FxWrite)(tls, file, data, size, offset)
	}
	return v.buffer.add(libc.GoBytes(data, int(size)), offset, v.writer(tls, file))
}

func readLog(tls *libc.TLS, file, data uintptr, size int32, offset int64) int32 {
	v := ownerOf(file)
	if code := v.buffer.flush(v.writer(tls, file)); code != sqlite.SQLITE_OK {
		return code
	}
	return funcAt[transferFunc](v.own.FxRead)(tls, file, data, size, offset)
}

func syncLog(tls *libc.TLS, file uintptr, flags int32) int32 {
	v := ownerOf(file)
	if code := v.buffer.flush(v.writer(tls, file)); code != sqlite.SQLITE_OK {
		return code
	}
	return funcAt[syncFunc](v.own.FxSync)(tls, file, flags)
}

// writer returns the log's own xWrite. What is passed to it lies outside Go's heap.
func (v *VFS) writer(tls *libc.TLS, file uintptr) writeFunc {
	return func(data []byte, offset int64) int32 {
		return funcAt[transferFunc](v.own.FxWrite)(tls, file, uintptr(unsafe.Pointer(unsafe.SliceData(data))), int32(len(data)), offset)
	}
}

func find(address uintptr) *VFS {
	v, _ := registered.Load(address)
	return v.(*VFS)
}

// ownerOf returns the VFS whose methods a log has.
func ownerOf(file uintptr) *VFS {
	return find(at[sqlite.Tsqlite3_file](file).FpMethods - unsafe.Offsetof(tables{}.methods))
}
