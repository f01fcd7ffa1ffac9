# Ranges from Julia, for tests/languages. It runs on the stand-in for the driver.
#
#     julia --threads=4 ranges.jl nvtx|gpud LIBNVTOOLSEXT LIBGPUD
#
# NVTX is called as NVTX.jl calls it: by ccall into a shared library, with a domain, registered
# strings, named threads, start/end ranges for tasks, and hooks in the collector.

const API, NVTX, GPUD = ARGS
const CUDA = "libcuda.so.1"
const TASKS = 200
const Handle = Ptr{Cvoid}

struct Attributes
    version::UInt16
    size::UInt16
    category::UInt32
    color::NTuple{2,UInt32}
    payload_type::Int64
    payload::Int64
    message_type::Int32
    message::Handle
end

function start_range(name::String, number::Int)
    API == "gpud" && return @ccall GPUD.gpud_range_start(name::Cstring)::UInt64
    attributes = Attributes(3, sizeof(Attributes), 0, (0, 0), 2, number, 1, pointer(name))
    GC.@preserve name @ccall NVTX.nvtxDomainRangeStartEx(DOMAIN::Handle, attributes::Ref{Attributes})::UInt64
end

function end_range(id::UInt64)
    API == "gpud" && return @ccall GPUD.gpud_range_end(id::UInt64)::Cvoid
    @ccall NVTX.nvtxRangeEnd(id::UInt64)::Cvoid
end

# The task must not yield in `body`, or it might go on on another thread.
function pushed(body)
    if API == "gpud"
        @ccall GPUD.gpud_range_push("launch"::Cstring)::Cvoid
        body()
        return @ccall GPUD.gpud_range_pop()::Cvoid
    end
    attributes = Attributes(3, sizeof(Attributes), 0, (0, 0), 0, 0, 3, LAUNCH)
    @ccall NVTX.nvtxDomainRangePushEx(DOMAIN::Handle, attributes::Ref{Attributes})::Cint
    body()
    @ccall NVTX.nvtxDomainRangePop(DOMAIN::Handle)::Cint
end

function launch()
    duration_ns = [1000]
    result = GC.@preserve duration_ns @ccall CUDA.cuLaunchKernel(
        :in_task::Cstring, 1::Cuint, 1::Cuint, 1::Cuint, 1::Cuint, 1::Cuint, 1::Cuint, 0::Cuint,
        C_NULL::Handle, pointer(duration_ns)::Ref{Ptr{Int}}, C_NULL::Handle)::Cint
    @assert result == 0
end

# The collector stops the other threads with page faults, also while they are between our calls.
function task(number)
    id = start_range("task", number)
    garbage = [string(i) for i in 1:1000]
    yield()
    pushed(launch)
    number % 50 == 0 && GC.gc(false)
    yield()
    end_range(id)
    sum(parse.(Int, garbage))
end

function do_round()
    @assert all(==(500500), fetch.([Threads.@spawn task(number) for number in 1:TASKS]))
    @assert 0 == @ccall CUDA.cuCtxSynchronize()::Cint
end

function name_threads()
    Threads.@threads :static for _ in 1:Threads.nthreads()
        tid = @ccall gettid()::UInt32
        @ccall NVTX.nvtxNameOsThreadA(tid::UInt32, "julia $(Threads.threadid())"::Cstring)::Cvoid
    end
end

if API == "nvtx"
    @ccall NVTX.nvtxInitialize(C_NULL::Handle)::Cvoid
    name_threads()
    const DOMAIN = @ccall NVTX.nvtxDomainCreateA("Main"::Cstring)::Handle
    const LAUNCH = @ccall NVTX.nvtxDomainRegisterStringA(DOMAIN::Handle, "launch"::Cstring)::Handle
    @ccall jl_gc_set_cb_pre_gc(cglobal((:before_collection, NVTX))::Handle, 1::Cint)::Cvoid
    @ccall jl_gc_set_cb_post_gc(cglobal((:after_collection, NVTX))::Handle, 1::Cint)::Cvoid
end
@assert 0 == @ccall CUDA.cuInit(0::Cuint)::Cint
println("ready")
flush(stdout)
for line in eachline()
    # "busy" goes on until the next line.
    next = line == "busy" ? @async(readline()) : nothing
    do_round()
    while next !== nothing && !istaskdone(next)
        do_round()
    end
    println("done")
    flush(stdout)
end
