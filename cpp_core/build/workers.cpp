#include "build/workers.h"

#include <pthread.h>

#include <csignal>
#include <new>
#include <system_error>
#include <utility>

namespace pgdisk {
namespace {

// A new thread inherits the mask, and the host's handlers must run only on the host's thread.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

Workers::Job::Job(Workers& workers, size_t tasks, Task task) : workers_(workers) {
  if (tasks > 1) workers.spawn();
  const std::scoped_lock lock(workers.mutex_);
  workers.task_ = std::move(task);
  workers.next_task_ = 0;
  workers.task_count_ = tasks;
  workers.work_arrived_.notify_all();
}

void Workers::Job::finish(FunctionRef<void()> between) {
  std::unique_lock lock(workers_.mutex_);
  while (workers_.next_task_ < workers_.task_count_) {
    workers_.run_next(lock, 0);
    lock.unlock();
    between();
    lock.lock();
  }
  workers_.task_ended_.wait(lock, [&] { return workers_.running_ == 0; });
  if (workers_.failure_) std::rethrow_exception(std::exchange(workers_.failure_, nullptr));
}

Workers::~Workers() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
    work_arrived_.notify_all();
  }
  for (std::thread& thread : threads_) thread.join();
}

void Workers::spawn() {
  if (threads_.size() + 1 >= thread_count_) return;
  const SignalsBlocked blocked;
  try {
    while (threads_.size() + 1 < thread_count_) {
      threads_.emplace_back(&Workers::serve, this, threads_.size() + 1);
    }
  } catch (const std::system_error&) {
    // As with the server's own workers, a build makes do with those that it gets.
    thread_count_ = threads_.size() + 1;
  }
}

void Workers::serve(size_t thread) {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_arrived_.wait(lock, [&] { return is_closing_ || next_task_ < task_count_; });
    if (is_closing_) return;
    run_next(lock, thread);
  }
}

void Workers::run_next(std::unique_lock<std::mutex>& lock, size_t thread) {
  const size_t task = next_task_++;
  ++running_;
  lock.unlock();
  std::exception_ptr failure;
  try {
    task_(task, thread);
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  if (failure) {
    failure_ = failure;
    task_count_ = 0;
  }
  if (--running_ == 0) task_ended_.notify_all();
}

void Workers::abandon() {
  std::unique_lock lock(mutex_);
  task_count_ = 0;
  task_ended_.wait(lock, [&] { return running_ == 0; });
}

}  // namespace pgdisk
