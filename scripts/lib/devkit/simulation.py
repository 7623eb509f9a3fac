"""The time that compiling would take on more cores, by the rules of libfatbin's scheduler."""

from dataclasses import dataclass

SMALLEST_SPLIT = 4 << 20


@dataclass
class Profile:
    """What a module took plain ptxas: the seconds for each kernel, and for all else."""

    size: int
    serial: float
    kernels: list[float]

    @property
    def seconds(self) -> float:
        return self.serial + sum(self.kernels)

    @property
    def guess(self) -> float:
        return 0.015 + 3.4e-6 * self.size

    def threads(self, cores: int, guessed_rest: float) -> int:
        if self.size < SMALLEST_SPLIT:
            return 1
        threads = 2
        while threads < min(cores, 8) and (
            self.guess * (0.25 + 0.75 / threads) > guessed_rest / cores / 4
        ):
            threads += 1
        return threads


@dataclass
class Process:
    profile: Profile
    threads: int
    running: list[float]
    kernels: list[float]

    def advance(self, seconds: float) -> None:
        self.running = [left - seconds for left in self.running if left > seconds]
        is_serial = bool(self.running) and len(self.kernels) == len(self.profile.kernels)
        while not is_serial and self.kernels and len(self.running) < self.threads:
            self.running.append(self.kernels.pop())


def wall_time(profiles: list[Profile], cores: int, splits: bool = True) -> float:
    """Where there are more threads than cores, each gets an equal share."""
    waiting = sorted(profiles, key=lambda profile: profile.size)
    rest = sum(profile.guess for profile in profiles)
    processes: list[Process] = []
    now = 0.0
    while waiting or processes:
        while waiting and len(processes) < cores:
            profile = waiting.pop()
            threads = profile.threads(cores, rest) if splits else 1
            processes.append(Process(profile, threads, [profile.serial], profile.kernels[::-1]))
        running = [left for process in processes for left in process.running]
        step = min(running)
        now += step * max(len(running) / cores, 1)
        for process in processes:
            process.advance(step)
            rest -= 0 if process.running else process.profile.guess
        processes = [process for process in processes if process.running]
    return now
