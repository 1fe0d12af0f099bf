"""Usage: crawl.py URL...  Fetches the URLs at once with Scrapy, and prints each body on a line."""

import sys

import scrapy
from scrapy.crawler import CrawlerProcess


class Spider(scrapy.Spider):
    name = "test"
    start_urls = sys.argv[1:]

    def parse(self, response):
        print(response.body.decode())


crawler = CrawlerProcess({"CONCURRENT_REQUESTS": 32, "CONCURRENT_REQUESTS_PER_DOMAIN": 32,
                          "RETRY_ENABLED": False, "TELNETCONSOLE_ENABLED": False})
crawler.crawl(Spider)
crawler.start()
