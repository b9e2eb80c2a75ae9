// A CUDA driver and an NVRTC for machines with no GPU. `cargo xtask` builds it as `libcuda.so`.
//
// It is as hard on its caller as the rules allow:
//
// - Work runs as late as it can: only when the host waits for it, or for something that follows it.
//   No stream waits for another unless it is told to. So a missing dependency gives stale values.
// - A kernel runs on the CPU, from the text that it was given. An access that is misaligned, outside
//   a live allocation, or of a byte that was never written loses the context, as on a GPU.
// - Work needs its own device's context to be current, and a destroyed stream is an error until the next
//   new one takes its handle.
//
// It has two devices, unless CUDA_VISIBLE_DEVICES is empty. The second has no memory pools.

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

enum Status {
    SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700,
};

struct Stream {
    int device;
    // What the handle that is this object's address names now: itself, a later stream, or nothing.
    Stream *named = this;
    std::deque<std::function<void()>> work;
    size_t queued = 0, done = 0;

    void add(std::function<void()> next) { work.push_back(next), queued++; }
    void run_until(size_t count) {
        while (done < count) {
            auto next = std::move(work.front());
            work.pop_front();
            next();
            done++;
        }
    }
};

struct Event { Stream *stream = nullptr; size_t count = 0; };
struct Context { int device; Stream legacy; Status lost = SUCCESS; size_t used = 0; };
struct Module { std::string source; int device; };
struct Function { int device; size_t sizes[16] = {}; void (*run)(unsigned, unsigned, void **); };
struct Program { std::string source; };

constexpr size_t MEMORY = size_t(1) << 30, ARENA = size_t(1) << 38;
enum Byte : char { ABSENT, UNWRITTEN, WRITTEN };

static char *reserve() {
    return (char *)mmap(nullptr, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static std::mutex lock;
static Context contexts[2] = {{0, {0}}, {1, {1}}};
static std::vector<Stream *> streams = {&contexts[0].legacy, &contexts[1].legacy};
static thread_local Context *current;
static thread_local Stream *per_thread[2];
// Device memory is never reused, and each of its bytes has a state.
static char *arena = reserve(), *states = reserve();
static size_t arena_end = 4096;
static std::map<char *, size_t> allocations, pinned;
static Context *running;

static void touch(const void *start, size_t len, bool writes) {
    size_t at = (const char *)start - arena;
    for (size_t i = at; at < ARENA && i < at + len; i++) {
        if (states[i] < (writes ? UNWRITTEN : WRITTEN) && running->lost == SUCCESS) {
            const char *kind = states[i] == ABSENT ? "outside every allocation" : "never written";
            fprintf(stderr, "test driver: byte %zu of an access of %zu is %s\n", i - at, len, kind);
            running->lost = ILLEGAL_ADDRESS;
        }
        if (writes && states[i] == UNWRITTEN) states[i] = WRITTEN;
    }
}

static Stream *new_stream() { return streams.emplace_back(new Stream{current->device}); }

static Stream *find(Stream *handle) {
    if (uintptr_t(handle) < 2) return &current->legacy;
    if (uintptr_t(handle) > 2) return handle->named && handle->named->device == current->device ? handle->named : nullptr;
    Stream *&own = per_thread[current->device];
    return own ? own : own = new_stream();
}

static Status queue(Stream *handle, std::function<void()> work) {
    Stream *stream = find(handle);
    if (stream) stream->add([work, context = current] { running = context, work(); });
    return stream ? SUCCESS : INVALID_HANDLE;
}

static Status finish(Stream *handle) {
    Stream *stream = find(handle);
    if (stream) stream->run_until(stream->queued);
    return stream ? current->lost : INVALID_HANDLE;
}

static bool is_pinned(const void *at) {
    auto after = pinned.upper_bound((char *)at);
    return after != pinned.begin() && (--after, at < after->first + after->second);
}

static Status allocate(char **start, size_t len) {
    if (len == 0) return INVALID_VALUE;
    if (len > MEMORY - current->used) return OUT_OF_MEMORY;
    current->used += len;
    allocations[*start = arena + arena_end] = len;
    arena_end += (len + 8191) / 4096 * 4096;
    return SUCCESS;
}

static void release(char *start, size_t len) {
    madvise(start, len, MADV_DONTNEED);
    madvise(states + (start - arena), len, MADV_DONTNEED);
}

static void copy(char *to, const char *from, size_t len) {
    touch(from, len, false), touch(to, len, true), memcpy(to, from, len);
}

#define API extern "C" int
#define LOCKED std::lock_guard<std::mutex> guard(lock)
#define IN_CONTEXT LOCKED; if (!current) return INVALID_CONTEXT; if (current->lost) return current->lost

static int device_count() {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? 0 : 2;
}

API cuInit(unsigned) { return device_count() ? SUCCESS : NO_DEVICE; }
API cuDriverGetVersion(int *version) { return *version = 13000, SUCCESS; }
API cuDeviceGetCount(int *count) { return *count = device_count(), SUCCESS; }
API cuDeviceGet(int *device, int index) { return *device = index, SUCCESS; }
API cuDeviceGetName(char *name, int len, int) { return snprintf(name, len, "test driver"), SUCCESS; }
API cuDeviceTotalMem_v2(size_t *bytes, int) { return *bytes = MEMORY, SUCCESS; }
API cuGetErrorString(int, const char **text) { return *text = "an error of the test driver", SUCCESS; }
API cuDeviceGetAttribute(int *value, int name, int device) {
    enum { MAJOR = 75, MEMORY_POOLS = 115 };
    return *value = name == MAJOR ? 9 : name == MEMORY_POOLS && device == 0, SUCCESS;
}

API cuDevicePrimaryCtxRetain(Context **context, int device) { return *context = &contexts[device], SUCCESS; }
API cuDevicePrimaryCtxRelease_v2(int) { return SUCCESS; }
API cuCtxGetCurrent(Context **context) { return *context = current, SUCCESS; }
API cuCtxSetCurrent(Context *context) { return current = context, SUCCESS; }
API cuCtxSynchronize() {
    IN_CONTEXT;
    for (Stream *stream : streams)
        if (stream->device == current->device) stream->run_until(stream->queued);
    return current->lost;
}

API cuStreamCreate(Stream **stream, unsigned) {
    IN_CONTEXT;
    Stream *fresh = *stream = new_stream();
    for (Stream *old : streams)
        if (!old->named) return old->named = fresh, *stream = old, SUCCESS;
    return SUCCESS;
}
API cuStreamDestroy_v2(Stream *stream) { LOCKED; return stream->named = nullptr, SUCCESS; }
API cuStreamGetId(Stream *stream, Stream **id) { IN_CONTEXT; return (*id = find(stream)) ? SUCCESS : INVALID_HANDLE; }
API cuStreamSynchronize(Stream *stream) { IN_CONTEXT; return finish(stream); }
API cuStreamWaitEvent(Stream *stream, Event *event, unsigned) {
    IN_CONTEXT;
    return queue(stream, [then = *event] { then.stream->run_until(then.count); });
}

API cuEventCreate(Event **event, unsigned) { IN_CONTEXT; return *event = new Event, SUCCESS; }
API cuEventDestroy_v2(Event *event) { return delete event, SUCCESS; }
API cuEventQuery(Event *event) { LOCKED; return event->stream->done >= event->count ? SUCCESS : NOT_READY; }
API cuEventRecord(Event *event, Stream *handle) {
    IN_CONTEXT;
    Stream *stream = find(handle);
    return stream ? *event = {stream, stream->queued}, SUCCESS : INVALID_HANDLE;
}
API cuEventSynchronize(Event *event) {
    LOCKED;
    event->stream->run_until(event->count);
    return contexts[event->stream->device].lost;
}

API cuMemPoolCreate(void **pool, const int *properties) { return *pool = pool, properties[3] == 0 ? SUCCESS : INVALID_VALUE; }
API cuMemPoolSetAttribute(void *, int, void *) { return SUCCESS; }
API cuMemAlloc_v2(char **start, size_t len) {
    IN_CONTEXT;
    if (Status status = allocate(start, len)) return status;
    return memset(states + (*start - arena), UNWRITTEN, len), SUCCESS;
}
API cuMemAllocFromPoolAsync(char **start, size_t len, void *, Stream *stream) {
    IN_CONTEXT;
    if (Status status = allocate(start, len)) return status;
    return queue(stream, [at = *start, len] { memset(states + (at - arena), UNWRITTEN, len); });
}
API cuMemFree_v2(char *start) {
    IN_CONTEXT;
    size_t len = allocations.extract(start).mapped();
    return current->used -= len, release(start, len), SUCCESS;
}
API cuMemFreeAsync(char *start, Stream *stream) {
    IN_CONTEXT;
    size_t len = allocations.extract(start).mapped();
    current->used -= len;
    return queue(stream, [=] { release(start, len); });
}
API cuMemGetInfo_v2(size_t *free, size_t *total) { IN_CONTEXT; return *free = MEMORY - current->used, *total = MEMORY, SUCCESS; }
API cuMemHostAlloc(char **start, size_t len, unsigned) { IN_CONTEXT; return pinned[*start = new char[len]] = len, SUCCESS; }
API cuMemFreeHost(char *start) { LOCKED; return pinned.erase(start), delete[] start, SUCCESS; }

API cuMemsetD8Async(char *start, unsigned char value, size_t len, Stream *stream) {
    IN_CONTEXT;
    return queue(stream, [=] { touch(start, len, true), memset(start, value, len); });
}
API cuMemcpyDtoDAsync_v2(char *to, char *from, size_t len, Stream *stream) {
    IN_CONTEXT;
    return queue(stream, [=] { copy(to, from, len); });
}
API cuMemcpyHtoDAsync_v2(char *to, char *from, size_t len, Stream *stream) {
    IN_CONTEXT;
    if (is_pinned(from)) return queue(stream, [=] { copy(to, from, len); });
    return queue(stream, [=, now = std::string(from, len)] { copy(to, now.data(), len); });
}
API cuMemcpyDtoHAsync_v2(char *to, char *from, size_t len, Stream *stream) {
    IN_CONTEXT;
    if (Status status = queue(stream, [=] { copy(to, from, len); })) return status;
    return is_pinned(to) ? SUCCESS : finish(stream);
}

API cuModuleLoadData(Module **module, const char *image) { IN_CONTEXT; return *module = new Module{image, current->device}, SUCCESS; }
API cuModuleUnload(Module *module) { return delete module, SUCCESS; }
API cuModuleGetFunction(Function **function, Module *module, const char *name) {
    char folder[] = "/tmp/restride-kernel-XXXXXX";
    std::string path = std::string(mkdtemp(folder)) + "/kernel";
    std::ofstream(path + ".cpp") << module->source << "\nEXPORT(" << name << ")\n";
    std::string build = "g++ -std=c++20 -O1 -w -shared -fPIC -Wl,-Bsymbolic -fno-strict-aliasing -ffp-contract=off "
        "-fsanitize=kernel-address,alignment -fsanitize-undefined-trap-on-error "
        "--param asan-instrumentation-with-call-threshold=0 --param asan-stack=0 --param asan-globals=0 "
        "-include " KERNEL_HEADER " " + path + ".cpp -o " + path + ".so";
    void *library = system(build.c_str()) == 0 ? dlopen((path + ".so").c_str(), RTLD_NOW) : nullptr;
    remove((path + ".cpp").c_str()), remove((path + ".so").c_str()), remove(folder);
    if (!library) return NOT_FOUND;
    *function = new Function{module->device};
    (*function)->run = (decltype(Function::run))dlsym(library, "run");
    ((void (*)(size_t *, decltype(&touch)))dlsym(library, "prepare"))((*function)->sizes, touch);
    return SUCCESS;
}
API cuLaunchKernel(Function *function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned,
                   unsigned, Stream *stream, char **parameters, void **) {
    IN_CONTEXT;
    if (function->device != current->device) return INVALID_HANDLE;
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads > 1024) return INVALID_VALUE;
    std::vector<std::vector<char>> values;
    for (size_t *size = function->sizes; *size; size++, parameters++) values.emplace_back(*parameters, *parameters + *size);
    return queue(stream, [=]() mutable {
        std::vector<void *> pointers;
        for (auto &value : values) pointers.push_back(value.data());
        function->run(blocks, threads, pointers.data());
    });
}

// The "binary" of a program is its text.
API nvrtcGetNumSupportedArchs(int *count) { return *count = 1, SUCCESS; }
API nvrtcGetSupportedArchs(int *architectures) { return *architectures = 90, SUCCESS; }
API nvrtcCreateProgram(Program **program, const char *source, const char *, int, void *, void *) { return *program = new Program{source}, SUCCESS; }
API nvrtcDestroyProgram(Program **program) { return delete *program, SUCCESS; }
API nvrtcCompileProgram(Program *, int, const char **) { return SUCCESS; }
API nvrtcGetProgramLogSize(Program *, size_t *len) { return *len = 0, SUCCESS; }
API nvrtcGetProgramLog(Program *, char *) { return SUCCESS; }
API nvrtcGetCUBINSize(Program *program, size_t *len) { return *len = program->source.size() + 1, SUCCESS; }
API nvrtcGetCUBIN(Program *program, char *bytes) { return strcpy(bytes, program->source.c_str()), SUCCESS; }
