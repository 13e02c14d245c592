package everbloom

import "sync"

// Keys is the keys of a batch. It refers to the caller's memory, which must not change during a
// call. The zero value has no keys.
type Keys struct {
	strings []string
	slices  [][]byte
	bytes   []byte
	offsets []uint64
}

// Strings makes a batch of keys. Each call copies them into a pooled buffer.
func Strings(keys []string) Keys {
	return Keys{strings: keys}
}

// Bytes makes a batch of keys. Each call copies them into a pooled buffer.
func Bytes(keys [][]byte) Keys {
	return Keys{slices: keys}
}

// Packed makes a batch in which key i is bytes[offsets[i]:offsets[i+1]], so there is one offset more
// than there are keys. Calls read it in place, which makes it the fastest form. If an offset
// decreases or passes the end of bytes, they fail with [ErrInvalidArgument] and apply nothing.
func Packed(bytes []byte, offsets []uint64) Keys {
	return Keys{bytes: bytes, offsets: offsets}
}

// Len returns the number of keys.
func (k Keys) Len() int {
	if len(k.offsets) > 0 {
		return len(k.offsets) - 1
	}
	return len(k.strings) + len(k.slices)
}

// packer copies keys into one buffer, since cgo forbids passing C an array of Go pointers.
type packer struct {
	bytes   []byte
	offsets []uint64
}

var packers = sync.Pool{New: func() any { return new(packer) }}

func (p *packer) pack(keys Keys) Keys {
	if keys.strings != nil {
		return pack(p, keys.strings)
	}
	return pack(p, keys.slices)
}

func pack[Key string | []byte](p *packer, keys []Key) Keys {
	if cap(p.offsets) <= len(keys) {
		p.offsets = append(p.offsets[:0], make([]uint64, len(keys)+1)...)
	}
	p.offsets = p.offsets[:len(keys)+1]
	ends, bytes := p.offsets[1:][:len(keys)], p.bytes[:0]
	for i, key := range keys {
		bytes = append(bytes, key...)
		ends[i] = uint64(len(bytes))
	}
	p.bytes = bytes
	return Packed(p.bytes, p.offsets)
}
