# Usage: julia modes.jl MODE SECONDS [profile]
# Prints Julia's own measurements. With "profile", also its Profile's share for each hot line.
using LinearAlgebra, Profile

@inline inner_inlined(x) = sqrt(x * x + 1.0)

@noinline function hot_leaf(n)
    total = 0.0
    for i in 1:n
        total += inner_inlined(total * 1e-9 + i)  # calls the inlined function
    end
    total
end

@noinline function tally!(counts, n)
    @inbounds for i in 1:n
        counts[i % 5000] = i  # fills the dictionary
    end
end

const SINK = Ref{Any}()
const COUNTS = Dict{Int,Int}()
const A, B, C = rand(1000, 1000), rand(1000, 100), zeros(1000, 100)
const MIXED = Any[1, 2.0, 3f0, 0x4, Int16(5), true]

@noinline function compute()
    SINK[] = hot_leaf(300_000)  # calls the leaf
    tally!(COUNTS, 100_000)  # calls the tally
    nothing
end

@noinline function multiply()
    mul!(C, A, B)  # multiplies
    nothing
end

# Not `compute`: threads that grow its dictionary at once corrupt the heap.
@noinline tasks() = foreach(wait, [Threads.@spawn(hot_leaf(1_000_000)) for _ in 1:4])
@noinline bursts() = (foreach(wait, [Threads.@spawn(hot_leaf(10)) for _ in 1:4]); sleep(0.001))
@noinline allocate() = SINK[] = [[Ref(i)] for i in 1:500_000]
@noinline kind(::T) where {T<:Number} = T
@noinline dispatch() = for _ in 1:10_000, value in MIXED; SINK[] = kind(value); end

by_size(a::Cint, b::Cint)::Cint = (SINK[] = hot_leaf(200); a - b)
@noinline function callback()
    values = rand(Cint(1):Cint(1000), 100)
    compare = @cfunction(by_size, Cint, (Ref{Cint}, Ref{Cint}))
    @ccall qsort(values::Ptr{Cint}, 100::Csize_t, 4::Csize_t, compare::Ptr{Cvoid})::Cvoid
end

@noinline function compile()
    f = @eval x -> sum(sort!(map(v -> v * $(rand()) + 1, x); by = v -> -v))
    SINK[] = Base.invokelatest(f, rand(8))
end

# Compiles a function after "ready", runs it, and dies without warning.
function sudden(seconds)
    f = @eval function born_late(seconds)
        stop = time() + seconds
        while time() < stop; SINK[] = sum(sqrt, 1:1000); end
    end
    Base.invokelatest(f, seconds)
    @ccall raise(9::Cint)::Cint
end

@noinline blocks_in_c() = @ccall usleep(10_000::Cuint)::Cint
@noinline yields() = sleep(0.01)
@noinline waits() = (blocks_in_c(); yields())

@noinline simulate() = (foreach(_ -> compute(), 1:10); foreach(_ -> multiply(), 1:30); allocate())
@noinline hundred() = for _ in 1:100; multiply(); end

function drive(step, seconds)
    stop = time() + seconds
    while time() < stop
        step()
    end
end

function thread_seconds()
    time = Ref((0, 0))
    @ccall clock_gettime(3::Cint, time::Ptr{Cvoid})::Cint
    time[][1] + time[][2] / 1e9
end

function time_hundred()
    before = thread_seconds()
    elapsed = @elapsed hundred()
    cpu = thread_seconds() - before
    println("elapsed ", elapsed, "\ncpu ", cpu)
end

function print_hot_lines()
    data = Profile.fetch(include_meta = false)
    frames, counts, stack = Profile.getdict(data), Dict{Int,Int}(), []
    for ip in data
        ip != 0 && (append!(stack, frames[ip]); continue)
        own = findfirst(frame -> string(frame.file) == @__FILE__, stack)
        own === nothing || (counts[stack[own].line] = get(counts, stack[own].line, 0) + 1)
        empty!(stack)
    end
    foreach(((line, count),) -> println("line $line ", count / sum(values(counts))), counts)
end

function main(mode, seconds)
    step = getfield(Main, Symbol(mode))
    mode == "hundred" && BLAS.set_num_threads(1)  # leaves a CPU for the profiler
    mode == "sudden" || drive(step, 0.2)
    println("ready"); flush(stdout); readline()
    mode == "sudden" && sudden(seconds)
    mode == "hundred" && return time_hundred()
    Base.cumulative_compile_timing(true)
    start, gc, compiling = time_ns(), Base.gc_time_ns(), Base.cumulative_compile_time_ns()[1]
    "profile" in ARGS ? @profile(drive(step, seconds)) : drive(step, seconds)
    wall, gc, compiling = time_ns() - start, Base.gc_time_ns() - gc, Base.cumulative_compile_time_ns()[1] - compiling
    println("gc ", gc / wall, "\ncompile ", compiling / wall)
    "profile" in ARGS && print_hot_lines()
end

main(ARGS[1], parse(Float64, ARGS[2]))
