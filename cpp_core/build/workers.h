// Threads that only compute. The calling thread does all the I/O, and computes when it has none.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace pgdisk {

class Workers {
 public:
  // `thread` is below thread_count(), and names scratch space that the task may use.
  using Task = std::function<void(size_t task, size_t thread)>;

  // Tasks in progress. It must end before anything that they use.
  class Job {
   public:
    Job(Workers& workers, size_t tasks, Task task);
    Job(const Job&) = delete;
    ~Job() { workers_.abandon(); }

    // Helps until all are done, calling `between` after each task.
    void finish(FunctionRef<void()> between);

   private:
    Workers& workers_;
  };

  explicit Workers(size_t thread_count) : thread_count_(thread_count) {}
  Workers(const Workers&) = delete;
  ~Workers();

  size_t thread_count() const { return thread_count_; }

 private:
  void spawn();
  void serve(size_t thread);
  void run_next(std::unique_lock<std::mutex>& lock, size_t thread);
  // Drops the tasks not yet begun, and waits for the others.
  void abandon();

  size_t thread_count_;
  std::vector<std::thread> threads_;

  std::mutex mutex_;  // guards the rest
  std::condition_variable work_arrived_;
  std::condition_variable task_ended_;
  Task task_;
  size_t next_task_ = 0;
  size_t task_count_ = 0;
  size_t running_ = 0;
  std::exception_ptr failure_;
  bool is_closing_ = false;
};

}  // namespace pgdisk
