"""Usage: with_sdks.py SDK CALLS. Calls the provider's API from four threads, without retries."""

import concurrent.futures
import sys


def with_openai():
    import openai
    client = openai.OpenAI(api_key="sesame", max_retries=0)
    return lambda text: client.chat.completions.create(
        model="m", messages=[{"role": "user", "content": text}]).choices[0].message.content


def with_anthropic():
    import anthropic
    client = anthropic.Anthropic(api_key="sesame", max_retries=0)
    return lambda text: client.messages.create(
        model="m", max_tokens=9, messages=[{"role": "user", "content": text}]).content[0].text


def with_pygithub():
    import github
    return lambda _: github.Github(auth=github.Auth.Token("sesame"), retry=None).get_user().login


call = globals()[f"with_{sys.argv[1]}"]()
with concurrent.futures.ThreadPoolExecutor(4) as threads:
    print(*threads.map(call, ["word " * 100] * int(sys.argv[2])))
