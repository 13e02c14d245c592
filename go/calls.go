package everbloom

// The calls that take keys go through two C functions whose arguments cgo does not have to check or
// move to the heap.

/*
#include <everbloom.h>

typedef enum {
	WRITER_INSERT, WRITER_APPEND, WRITER_CONTAINS, WRITER_PREVIEW,
	READER_CONTAINS, READER_PREVIEW, BUILDER_ADD,
} operation;

typedef struct {
	everbloom_error *failure;
	size_t value;
} outcome;

static outcome call_with_key(operation op, uintptr_t address, const char *key, size_t length) {
	void *handle = (void *)address;
	everbloom_error *failure = NULL;
	bool answer = false;
	switch (op) {
	case WRITER_INSERT: everbloom_writer_insert(handle, key, length, &answer, &failure); break;
	case WRITER_APPEND: everbloom_writer_append(handle, key, length, &failure); break;
	case WRITER_CONTAINS: everbloom_writer_contains(handle, key, length, &answer, &failure); break;
	case READER_CONTAINS: everbloom_reader_contains(handle, key, length, &answer, &failure); break;
	case BUILDER_ADD: everbloom_builder_add(handle, key, length, &failure); break;
	case WRITER_PREVIEW: case READER_PREVIEW: __builtin_trap();
	}
	return (outcome){failure, answer};
}

static outcome call_with_batch(operation op, uintptr_t address, const char *bytes, size_t length,
		const uint64_t *offsets, size_t count, uint8_t *answers) {
	outcome result = {NULL, 0};
#define KEYS (void *)address, bytes, length, offsets, count
#define RESULT &result.value, &result.failure
	switch (op) {
	case WRITER_INSERT: everbloom_writer_insert_packed(KEYS, answers, RESULT); break;
	case WRITER_APPEND: everbloom_writer_append_packed(KEYS, RESULT); break;
	case WRITER_CONTAINS: everbloom_writer_contains_packed(KEYS, answers, RESULT); break;
	case WRITER_PREVIEW: everbloom_writer_preview_packed(KEYS, answers, RESULT); break;
	case READER_CONTAINS: everbloom_reader_contains_packed(KEYS, answers, RESULT); break;
	case READER_PREVIEW: everbloom_reader_preview_packed(KEYS, answers, RESULT); break;
	case BUILDER_ADD: everbloom_builder_add_packed(KEYS, &result.failure); break;
	}
	return result;
}
*/
import "C"

import "unsafe"

type operation uint8

const (
	writerInsert   operation = C.WRITER_INSERT
	writerAppend   operation = C.WRITER_APPEND
	writerContains operation = C.WRITER_CONTAINS
	writerPreview  operation = C.WRITER_PREVIEW
	readerContains operation = C.READER_CONTAINS
	readerPreview  operation = C.READER_PREVIEW
	builderAdd     operation = C.BUILDER_ADD
)

// unanswered is the answer that does not mean "absent".
func (op operation) unanswered() bool {
	return op == writerContains || op == readerContains
}

// canWait says whether the call can wait for another, as inserts do while the store grows.
func (op operation) canWait() bool {
	return op == writerInsert || op == writerAppend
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
