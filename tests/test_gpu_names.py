"""GPUs as people, nvidia-smi, Slurm and CMake name them."""

import json
import re

import pytest

UUID = "5d5ba0d6-d33d-2b2c-524d-9e3d8d2b8a77"
NAMES = {
    30: "Tesla K10|GeForce GTX 650 Ti BOOST|GeForce GT 750M|Quadro K2000D|NVS 510|GRID K520",
    32: "Jetson TK1|Tegra K1",
    35: "Tesla K20Xm|Tesla K40c|GeForce GTX TITAN|GeForce GTX TITAN Black|GeForce 920M",
    37: "Tesla K80|gpu:k80:2",
    50: "GeForce GTX 960M|gtx 960 m|GeForce 940MX|Quadro M2000M|Quadro K620|GTX 860M Maxwell",
    52: "GeForce GTX 960|GeForce GTX TITAN X|Quadro M2000|Quadro M6000 24GB|gpu:980:2",
    53: "Jetson Nano|NVIDIA Tegra X1 (nvgpu)",
    60: "Tesla P100-PCIE-16GB|Quadro GP100",
    61: "NVIDIA TITAN X (Pascal)|TITAN Xp|1080ti|GeForce GTX 1060 6GB|Tesla P4|GeForce MX150",
    62: "Jetson TX2 NX",
    70: "Tesla V100-PCIE-32GB|Tesla V100S-PCIE-32GB|v100sxm2|gres/gpu:v100s|v100-32|TITAN V",
    72: "Jetson AGX Xavier|Jetson Xavier NX",
    75: "2080ti|Quadro RTX 5000|rtx8000|NVIDIA T400 4GB|GRID T4-16Q|RTX 2070 with Max-Q Design",
    80: "NVIDIA A100-SXM4-40GB|a100_3g.20gb|gpu:a100:4|A100 80 GB|NVIDIA A100-PG509-200|a100:2",
    86: "86-real|NVIDIA RTX A6000|a6000|NVIDIA A10G|GeForce RTX 2050|gpu:3090:8|sm 8.6",
    87: "Orin (nvgpu)|Jetson Orin Nano|Jetson AGX Orin 64GB",
    89: "NVIDIA RTX 5000 Ada Generation|rtx_6000_ada|rtx6000ada|RTX 4090 D|RTX 3050 A Laptop GPU",
    90: "90-virtual|NVIDIA H100 NVL|NVIDIA H200 141GB HBM3e|gpu:nvidia_h100_80gb_hbm3:8(S:0-1)",
    100: "NVIDIA B200|NVIDIA GB200|10.0",
    103: "NVIDIA B300 SXM6 AC|GB300",
    107: "Vera Rubin|VR200|10.7",
    110: "NVIDIA Thor|Jetson T5000|11.0",
    120: "NVIDIA 5090RTX|GeForce® RTX™\u00a05090|RTX PRO 6000 Blackwell Server Edition|5070 Ti|"
    "RTX 50-series|GeForce RTX 50 Series|RTX 5090\uff08Laptop\uff09",
    121: "NVIDIA GB10 (DGX Spark)|dgx spark|12.1",
}
LISTS = [
    (
        f"GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-{UUID})\n"
        f"  MIG 3g.20gb     Device  0: (UUID: MIG-{UUID})\n"
        f"GPU 1: NVIDIA TITAN X (Pascal) (UUID: GPU-{UUID})\n",
        "61 80",
    ),
    (
        "\ufeffindex, name, driver_version, memory.total [MiB], temperature.gpu\r\n"
        "80, NVIDIA H100 80GB HBM3, 535.104.05, 81559 MiB, 35\r\n\r\n"
        "86, Tesla T4, 535.104.05, 15360 MiB, 70\r\n, , , ,\r\n",
        "75 90",
    ),
    ("name, compute_cap\nNVIDIA Graphics Device, 13.0\nTesla K80, [N/A]", "37 130"),
    ("```csv\ncompute_cap\n8.6\n8.9\n```", "86 89"),
    ('"name";"fan.speed [%]"\n"Tesla T4";"80"', "75"),
    (f"0, Tesla T4, GPU-{UUID}, 00000000:3B:00.0, 40960 MiB, 80, P4, 61.05, [N/A]", "75"),
    ("NVIDIA H100 PCIe, 80\nNVIDIA H100 PCIe, 35", "90"),
    ("NVIDIA GeForce RTX 4090, 576.80, 24564, 8.9", "89"),
    ("NVIDIA H100 PCIe, 40", "90"),
    ("NVIDIA A100-SXM4-80GB, 80", "80"),
    ("GeForce GTX 860M, 5.0", "50"),
    ("0, 8.6\n1, 7.5", "75 86"),
    ("GRES\n(null)\ngpu:a100:2(IDX:0,3),gpu:t4:1,mps:400\ngres/gpu:l40s=4", "75 80 89"),
    ("h100, 80", "80 90"),
    ("h100 80 90a", "80 90 90a"),
    ("Tesla T4,80", "75 80"),
    ("Tesla T4, 8.6", "75 86"),
    ("Tesla T4, sm_80, RTX 5090", "75 80 120"),
    ("12.0 12.1 10.0 10.1 11.0 9.0 8.0 7.5", "75 80 90 100 101 110 120 121"),
    ("sm_130,sm_118,compute_124,130a,140", "118 124 130 130a 140"),
]
AMBIGUOUS = {
    "RTX 5000": "75 89 120",
    "gpu:rtx6000:2": "75 89 120",
    "GTX 860M": "30 50",
    "Titan X": "52 61",
    "0, GeForce GT 730, 2048 MiB": "21 30 35",
}


def targets(fatpatch, build, text):
    result = fatpatch["check"].attempt("--json", text, build.fatbin())
    assert result.returncode < 2, result.stderr
    return " ".join(name.removeprefix("sm_") for name in json.loads(result.stdout)["targets"])


def refusal(fatpatch, text):
    return fatpatch["check"].run(text, "missing", status=2).stderr


def test_each_name_gives_its_architecture(fatpatch, build):
    for gpu, names in NAMES.items():
        assert targets(fatpatch, build, names.replace("|", ";")) == str(gpu), names


def test_lists_and_what_tools_print(fatpatch, build):
    for text, gpus in LISTS:
        assert targets(fatpatch, build, text) == gpus, text


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_shared_name_lists_names_that_work(fatpatch, build, name):
    choices = re.findall(r"sm_(\d+) for the (.*?\))", refusal(fatpatch, name))
    assert " ".join(gpu for gpu, _ in choices) == AMBIGUOUS[name]
    # Two of the GT 730s are Keplers, which only their numbers tell apart.
    if "730" not in name:
        assert targets(fatpatch, build, ";".join(title for _, title in choices)) == AMBIGUOUS[name]


@pytest.mark.parametrize(
    ("saying", "texts"),
    [
        (
            "is a CUDA version, not a GPU",
            "11.8|12.4|118|cu118|cuda12.8|13.0|13.5|12.9|10.2|CUDA 12.0|cu121|12.1.1|8.6 11.8+PTX",
        ),
        (
            "is not a GPU architecture",
            "Quadro 6000|Quadro 2000M|GTX 580|RTX 3090 Ada|RTX 4090 80|rtx4090-3090|A1000000|"
            "gpu:80|40960 MiB|h100, 12|8.6, 5090|Tesla T4, radeon|name, index\nRadeon, 80",
        ),
        (
            "may be a GPU or a column",
            "NVIDIA H100, 80|NVIDIA RTX 4090, 3090|0, Tesla T4, rtx5O90|0, Tesla T4, 2.0",
        ),
        ("'Radeon' may be", "0, Radeon, 8192 MiB"),
        ("'120' may be", "NVIDIA RTX 4090, 120\nh100"),
        ("'gpu:4' is not", "gpu:4"),
        ("in no column", "name\nTesla T4, 80"),
        ("no architecture was given", "name, compute_cap\n"),
    ],
)
def test_nothing_is_guessed(fatpatch, saying, texts):
    for text in texts.split("|"):
        assert saying in refusal(fatpatch, text), text


def test_very_long_input(fatpatch):
    assert "longer than" in refusal(fatpatch, "a100," * 20000)
    assert len(refusal(fatpatch, "NVIDIA " * 4000 + "A100")) < 1000


DRIVERS = {
    550: "550|550.54.15|R550|Driver Version: 550.54| 12.4 |CUDA 12.4|CUDA Version: 12.4|cuda12.4.1",
    591: "32.0.15.9174",
    471: "30.0.14.7141",
    470: "JetPack 5.1.2|L4T 35.4.1",
    560: "JetPack 6.2|jp6.1|R36.4.3|l4t r36.4",
    595: "JetPack 7.2",
    None: "12|57.8|8.0|JetPack 3|CUDA|550 12.4|10.0.19041.1|550x|-550|cuDNN 9.1",
}


@pytest.mark.parametrize("number", DRIVERS)
def test_a_driver_as_people_have_it(fatpatch, build, number):
    for text in DRIVERS[number].split("|"):
        site = build.write("site.toml", f'[a]\ngpu = "v100"\ndriver = "{text}"\n')
        result = fatpatch["check"].attempt("--json", "--site", site, build.fatbin())
        table = json.loads(result.stdout).get("table")
        assert (table and table["partitions"][0]["driver"]) == number, text
        status = fatpatch["check"].attempt("v100", f"--driver={text}", build.fatbin()).returncode
        assert (status == 2) == (number is None), text
