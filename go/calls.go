package everbloom

// #include "calls.h"
import "C"

import "unsafe"

// operation is one of those that calls.h lists.
type operation uint8

// unanswered is the answer that does not mean "absent".
func (op operation) unanswered() bool {
	return op == C.WRITER_CONTAINS || op == C.READER_CONTAINS
}

// canWait says whether the call can wait for another, as inserts do while the store grows.
func (op operation) canWait() bool {
	return op == C.WRITER_INSERT || op == C.WRITER_APPEND
}

// key is use, written out, because a closure and a defer would show beside a lookup.
func (h *handle) key(op operation, key string) (bool, error) {
	gate := h.enter(op.canWait())
	if h.address == 0 {
		gate.leave(op.canWait())
		return op.unanswered(), ErrClosed
	}
	result := C.call_with_key(C.operation(op), C.uintptr_t(h.address), chars(key), C.size_t(len(key)))
	gate.leave(op.canWait())
	return result.value != 0, takeError(result.failure)
}

func (h *handle) batch(op operation, keys Keys, answers []bool) (applied int, err error) {
	if keys.strings != nil || keys.slices != nil {
		buffer := packers.Get().(*packer)
		defer packers.Put(buffer)
		keys = buffer.pack(keys)
	}
	err = h.use(op.canWait(), func() error {
		result := C.call_with_batch(C.operation(op), C.uintptr_t(h.address),
			chars(view(keys.bytes)), C.size_t(len(keys.bytes)),
			(*C.uint64_t)(first(keys.offsets)), C.size_t(keys.Len()),
			(*C.uint8_t)(unsafe.Pointer(first(answers))))
		applied = int(result.value)
		return takeError(result.failure)
	})
	return applied, err
}

// ask runs a batch that answers each key.
func (h *handle) ask(op operation, keys Keys, answers []bool) (applied int, err error) {
	count := keys.Len()
	if len(answers) < count {
		err = newError(ErrInvalidArgument, "there are %d keys, but room for %d answers", count, len(answers))
	} else {
		applied, err = h.batch(op, keys, answers)
	}
	for i := applied; i < count && i < len(answers); i++ {
		answers[i] = op.unanswered()
	}
	return applied, err
}
